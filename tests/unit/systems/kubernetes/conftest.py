import pytest
import yaml

from bcs_sync.settings.clusters import ConfiguredCluster
from tests.support.kube_reader import Reader


@pytest.fixture
def reader_of(tmp_path, request):
    """Makes a reader of the server at a port."""

    def make(port, followed, **keys):
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
            "users": [{"name": "c", "user": {}}],
        }
        (file := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        reader = Reader(ConfiguredCluster(id="C", source="kubernetes", kubeconfig=file, **keys), followed)
        request.addfinalizer(reader.close)
        return reader

    return make
