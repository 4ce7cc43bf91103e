import pytest


@pytest.fixture(scope="package", autouse=True)
def _tools(beyond_redis):
    """These tests run helm, promtool, docker-compose, systemd-analyze or git."""
