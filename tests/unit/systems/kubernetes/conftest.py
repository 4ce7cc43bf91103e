import pytest

from bcs_sync.settings.clusters import ConfiguredCluster
from tests.support.kube_reader import Reader, write_kubeconfig


@pytest.fixture
def reader_of(tmp_path, request):
    """Makes a reader of the server at a port."""

    def make(port, followed, **keys):
        file = write_kubeconfig(tmp_path / "kubeconfig", f"http://127.0.0.1:{port}", user={})
        reader = Reader(ConfiguredCluster(id="C", source="kubernetes", kubeconfig=file, **keys), followed)
        request.addfinalizer(reader.close)
        return reader

    return make
