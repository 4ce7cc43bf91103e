import socket

import pytest

from tests.plugins.installing import install
from tests.support import ROOT


@pytest.fixture
def deaf_address():
    """A port that is ours, and refuses every connection."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(scope="session")
def folder_site(tmp_path_factory):
    """Where examples/folder is installed."""
    install(site := tmp_path_factory.mktemp("site"), ROOT / "examples/folder")
    return site
