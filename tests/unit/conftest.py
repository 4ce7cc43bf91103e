"""These tests start no server. Those of an HTTP client talk to a stand-in, in a thread of their own process."""

import shutil
import subprocess
import sys

import pytest

from bcs_sync.net import http

# A kubeconfig's exec plugin is a script.
_PROGRAMS = (sys.executable, "sh")


@pytest.fixture(scope="package", autouse=True)
def _no_server():
    start = subprocess.Popen.__init__

    def start_unless_a_server(process, args, *more, **options):
        if args[0] not in _PROGRAMS and shutil.which(args[0]):
            pytest.fail(f"this test starts {args[0]}; move it out of tests/unit")
        start(process, args, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess.Popen, "__init__", start_unless_a_server)
        yield


@pytest.fixture(scope="session")
def zookeeper():
    """In place of the one that another test may already have started."""
    pytest.fail("this test needs ZooKeeper; move it out of tests/unit")


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Those that servers asked for. A read waits them out in no time."""
    waited = []

    def wait(seconds):
        waited.append(round(seconds))
        http._pauses.clear()

    monkeypatch.setattr(http, "sleep", wait)
    return waited
