"""These tests start no server. Those of an HTTP client talk to a stand-in, in a thread of their own process."""

import pytest

from bcs_sync.net import http


@pytest.fixture(scope="session")
def beyond_redis():
    """Another test may already have started that server."""
    pytest.fail("this test needs a server; move it out of tests/unit")


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Those that servers asked for. A read waits them out in no time."""
    waited = []

    def wait(seconds):
        waited.append(round(seconds))
        http._pauses.clear()

    monkeypatch.setattr(http, "sleep", wait)
    return waited
