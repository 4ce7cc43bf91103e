import pytest

from tests.compatibility.stored import recorded, restore_etcd
from tests.support.kubernetes import ApiServer
from tests.support.servers import Etcd


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """A real kube-apiserver, with the cluster that the fleets of 5fd0914 read."""
    folder = tmp_path_factory.mktemp("kubernetes")
    etcd = Etcd(folder / "etcd").start()
    restore_etcd(etcd, recorded("5fd0914/kubernetes"))
    server = ApiServer(folder / "api", etcd).start()
    yield server
    server.stop()
    etcd.stop()
