import pytest

from tests.compatibility.stored import recorded, restore_etcd, restore_fleet
from tests.support.fleet import own_fleet
from tests.support.kubernetes import ApiServer
from tests.support.servers import Etcd


@pytest.fixture(scope="module")
def api(tmp_path_factory, beyond_redis):
    """A real kube-apiserver, with the cluster that the stored fleets read."""
    folder = tmp_path_factory.mktemp("kubernetes")
    etcd = Etcd(folder / "etcd").start()
    restore_etcd(etcd, recorded("5fd0914/kubernetes"))
    server = ApiServer(folder / "api", etcd).start()
    yield server
    server.stop()
    etcd.stop()


@pytest.fixture(scope="class")
def old_fleet(request, tmp_path_factory, zookeeper, api):
    """The stored fleet that the class names. Nothing runs yet."""
    with own_fleet(tmp_path_factory.mktemp("fleet"), zookeeper, first_number=10001) as fleet:
        api.kubeconfig(fleet.folder / "kubeconfig")
        yield restore_fleet(fleet, request.cls.name)
