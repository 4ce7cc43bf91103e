"""Every built-in source and target passes the contracts that a plugin's author is given."""

import json
import secrets
from contextlib import closing

import pytest

from bcs_sync.api import make_key
from bcs_sync.demo import samples
from bcs_sync.demo.scheduler import SchedulerStandIn
from bcs_sync.fleet.sources import open_source
from bcs_sync.fleet.targets import open_target
from bcs_sync.model.keys import kind_of
from bcs_sync.settings.whole import Settings
from bcs_sync.testing import SourceContract, TargetContract
from tests.support import kubernetes as k8s
from tests.support.dns import endpoint
from tests.support.kube_target import NODE, SHOP, WEB, key_of
from tests.support.routes import reader_spec, route_of
from tests.support.servers import Etcd
from tests.support.waiting import eventually


def as_object(value):
    return key_of(value), json.dumps(value).encode()


class BuiltInTarget(TargetContract):
    cluster = {"source": "kubernetes", "biz_id": 3}

    @pytest.fixture(autouse=True)
    def _servers(self, request, deaf_address):
        self.url, self.deaf_url = request.getfixturevalue(self.server).url, f"http://{deaf_address}"

    def open(self, cluster_id, url=None):
        settings = Settings(clusters=[{"id": cluster_id} | self.cluster], **{self.name: self.table(url or self.url)})
        return open_target(route_of(settings, self.name)).plugin

    def open_unreachable(self, cluster_id):
        return self.open(cluster_id, self.deaf_url)

    def sample(self, cluster_id, name, version):
        metadata = {"owner": WEB, "uid": f"{cluster_id}-{name}", "labels": {"version": str(version)}}
        return as_object(k8s.pod("shop", name, "node-a", **metadata))


class TestStorageTarget(BuiltInTarget):
    name = server = "storage"

    def table(self, url):
        return {"urls": [url]}


class TestCmdbPodsTarget(BuiltInTarget):
    name = server = "cmdb"

    def table(self, url):
        return {"url": url, "api": "pods"}


class TestCmdbKubeTarget(BuiltInTarget):
    name, server = "cmdb", "kube_cmdb"

    def table(self, url):
        return {"url": url, "api": "kube"}

    def parents(self, cluster_id):
        return [as_object(each) for each in (NODE, SHOP, WEB)]


@pytest.fixture(scope="module")
def one_etcd(tmp_path_factory, beyond_redis):
    server = Etcd(tmp_path_factory.mktemp("etcd")).start()
    yield server
    server.stop()


@pytest.mark.beyond_redis
class TestDnsTarget(BuiltInTarget):
    name, server = "dns", "one_etcd"
    cluster = {"zookeeper": "127.0.0.1"}

    def setup_method(self):
        self.path = f"/{secrets.token_hex(4)}"

    def table(self, url):
        return {"etcd": [url], "path": self.path}

    def sample(self, cluster_id, name, version):
        value = endpoint("shop", name, [f"198.51.100.{version}"], pod="pod-{index}")
        return make_key("endpoint", "shop", name), json.dumps(value).encode()


class BuiltInSource(SourceContract):
    def opened(self, cluster, **tables):
        settings = Settings(clusters=[{"id": "BCS-K8S-40001"} | cluster], **tables)
        return open_source(reader_spec(settings), self.kinds)

    def version_in(self, content):
        return int(json.loads(content)["metadata"]["labels"]["version"])


def polled_until(source, field):
    """All deliveries up to the first that has this field."""
    deliveries = []
    eventually(lambda: deliveries.append(source.poll(0.02)) or getattr(deliveries[-1], field))
    return deliveries


class TestZooKeeperSource(BuiltInSource):
    kinds = {"service"}

    @pytest.fixture(autouse=True)
    def _servers(self, zookeeper, deaf_address):
        self.address, self.deaf_address = zookeeper.address, deaf_address
        with closing(SchedulerStandIn(zookeeper.address, f"/{secrets.token_hex(4)}")) as self.scheduler:
            yield

    def open(self):
        return self.opened({"zookeeper": self.address + self.scheduler.root})

    def open_unreachable(self):
        return self.opened({"zookeeper": self.deaf_address})

    def put(self, name, version):
        service = samples.companions("shop", name)["service"]
        service["metadata"]["labels"]["version"] = str(version)
        self.scheduler.save(f"service/shop/{name}", service)
        return make_key("service", "shop", name)

    def remove(self, name):
        self.scheduler.delete(f"service/shop/{name}")

    def test_a_scale_down_ends_a_taskgroup_although_no_target_wants_applications(self):
        self.kinds, (kept, gone) = {"taskgroup"}, self.scheduler.launch("shop", "web", 2)
        with closing(self.open()) as source:
            source.begin_snapshot((), self.kinds)
            deliveries = polled_until(source, "coverage")
            self.scheduler.save("application/shop/web", samples.application("shop", "web", [kept]))
            self.scheduler.delete(f"application/shop/web/{gone}")
            deliveries += polled_until(source, "ended")
        assert deliveries[-1].ended == [f"taskgroup/shop/{gone}"]
        assert {kind_of(key) for each in deliveries for key, _ in each.changes} == {"taskgroup"}


class TestStorageSource(BuiltInSource):
    kinds = {"Pod"}

    @pytest.fixture(autouse=True)
    def _servers(self, storage, deaf_address):
        self.storage, self.deaf_address = storage, deaf_address

    def open(self):
        return self.opened({"source": "storage"}, storage={"urls": [self.storage.url]})

    def open_unreachable(self):
        return self.opened({"source": "storage"}, storage={"urls": [f"http://{self.deaf_address}"]})

    def put(self, name, version):
        pod = k8s.pod("shop", name, "node-a", labels={"version": str(version)})
        self.storage.put("BCS-K8S-40001", "Pod", f"shop/{name}", pod)
        return key_of(pod)

    def remove(self, name):
        self.storage.delete("BCS-K8S-40001", "Pod", f"shop/{name}")

    def test_a_deleted_pod_has_ended(self):
        key = self.put("web", 1)
        with closing(self.open()) as source:
            source.begin_snapshot((), self.kinds)
            polled_until(source, "coverage")
            self.remove("web")
            assert polled_until(source, "ended")[-1].ended == [key]


class TestKubernetesSource(BuiltInSource):
    kinds = {"ConfigMap"}

    @pytest.fixture(autouse=True)
    def _servers(self, api, deaf_address, tmp_path):
        self.api, self.namespace, self.made = api, api.namespace(), set()
        self.file, self.deaf_port = tmp_path / "kubeconfig", deaf_address.partition(":")[2]

    def open(self, port=None):
        return self.opened({"source": "kubernetes", "kubeconfig": self.api.kubeconfig(self.file, port=port)})

    def open_unreachable(self):
        return self.open(self.deaf_port)

    def put(self, name, version):
        value = k8s.resource("v1", "ConfigMap", self.namespace, name, labels={"version": str(version)})
        if name in self.made:
            self.api.patch(value, value)
        else:
            self.api.create(value)
        self.made.add(name)
        return key_of(value)

    def remove(self, name):
        self.api.delete(k8s.resource("v1", "ConfigMap", self.namespace, name))
