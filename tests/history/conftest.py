import pytest

from tests.support.history import Recorded


@pytest.fixture
def past(module_redis, database_url):
    """Runs the test on each sort of database."""
    module_redis.flush()
    return Recorded(module_redis.url, database_url)


@pytest.fixture
def past_in_a_file(module_redis, tmp_path):
    module_redis.flush()
    return Recorded(module_redis.url, f"sqlite:///{tmp_path / 'history.db'}")
