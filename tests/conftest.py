from contextlib import closing

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

from tests.support.fleet import Fleet  # noqa: E402
from tests.support.kubernetes import ApiServer, node  # noqa: E402
from tests.support.ledger import Ledger  # noqa: E402
from tests.support.registry import Registry  # noqa: E402
from tests.support.servers import Etcd, Redis, ZooKeeper  # noqa: E402
from tests.support.targets import FakeCmdb, FakeNetservice, FakePaas, FakeStorage  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


def _running(server):
    yield server
    server.stop()


@pytest.fixture(scope="session")
def zookeeper(tmp_path_factory):
    yield from _running(ZooKeeper(tmp_path_factory.mktemp("zookeeper")).start())


@pytest.fixture
def own_zookeeper(tmp_path):
    """For a test that stops it."""
    yield from _running(ZooKeeper(tmp_path / "zookeeper").start())


@pytest.fixture
def redis(tmp_path):
    yield from _running(Redis(tmp_path / "redis").start())


@pytest.fixture
def etcd(tmp_path):
    yield from _running(Etcd(tmp_path / "etcd").start())


@pytest.fixture
def storage():
    yield from _running(FakeStorage())


@pytest.fixture
def cmdb():
    yield from _running(FakeCmdb())


@pytest.fixture
def netservice():
    yield from _running(FakeNetservice())


@pytest.fixture
def paas():
    yield from _running(FakePaas())


@pytest.fixture
def registry(zookeeper):
    with closing(Registry(zookeeper.address)) as registry:
        yield registry


@pytest.fixture
def fleet(tmp_path, zookeeper, redis):
    """Nothing runs until the test starts it."""
    with closing(Fleet(tmp_path, zookeeper, redis)) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def shared_fleet(request, tmp_path_factory, zookeeper):
    """One `up` for a whole module, with an empty cluster for each test that asks for `mesos`."""
    folder = tmp_path_factory.mktemp("fleet")
    redis = Redis(folder / "redis").start()
    with closing(Fleet(folder, zookeeper, redis, first_number=30001)) as fleet:
        fleet.settings["cmdb"]["topology_interval"] = 5
        fleet.settings["flower"]["basic_auth"] = "ops:flower-marker"
        fleet.settings["metrics"] = {"listen": fleet.metrics_port}
        tests = [item for item in request.session.items if item.module is request.module]
        fleet.unused = [fleet.add_cluster() for item in tests if "mesos" in item.fixturenames]
        fleet.start("up")
        fleet.settle()
        yield fleet
    redis.stop()


@pytest.fixture
def mesos(shared_fleet):
    cluster = shared_fleet.unused.pop()
    yield cluster
    shared_fleet.storage.fault = shared_fleet.cmdb.fault = None
    # A pod's uuid is unique across clusters, and the next test uses the same names.
    if cluster.client.exists(cluster.root):
        cluster.delete("")
    for pod in cluster.pods().values():
        shared_fleet.cmdb.call("DELETE", "delete", {"condition": {"bk_pod_uuid": pod["bk_pod_uuid"]}})


@pytest.fixture
def ledger(redis):
    return Ledger(redis.url)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """A real kube-apiserver with one node."""
    folder = tmp_path_factory.mktemp("kubernetes")
    etcd = Etcd(folder / "etcd").start()
    server = ApiServer(folder / "api", etcd).start()
    server.create(node("node-a", "192.0.2.10"))
    yield server
    server.stop()
    etcd.stop()
