"""Taking upstream's place: its flags, its election, its clean-up by age and its metrics."""

import json
import re
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import pytest
from kazoo.security import make_digest_acl
from prometheus_client.parser import text_string_to_metric_families

from bcs_sync.demo import samples
from bcs_sync.local.servers import free_port
from tests.support.certificates import PASSWORD, Certificates
from tests.support.registry import BASE, Registry
from tests.support.targets import FakeStorage, pod, storage_refusal
from tests.support.waiting import becomes, eventually
from tests.support.web import fetch


def metric(port, name, **labels):
    families = text_string_to_metric_families(fetch(port, "/metrics").text)
    samples = [each for family in families for each in family.samples if each.name == f"bkbcs_{name}"]
    assert samples
    return sum(each.value for each in samples if labels.items() <= each.labels.items())


def settings_file(fleet):
    return eventually(lambda: re.search(r"status --config (\S+)`", fleet.log()))[1]


def start_mesos_watch(fleet, registry):
    """With upstream's file and flags, behind an upstream instance."""
    certificates = Certificates(fleet.folder / "certificates", server_name="storage.example.com")
    fleet.storage.stop()
    fleet.storage = FakeStorage(certificates.server_context())
    mesos, port = fleet.add_cluster(), free_port()
    mesos.client.add_auth("digest", "bcs:hunter2")
    mesos.client.default_acl = [make_digest_acl("bcs", "hunter2", all=True)]
    mesos.launch("shop", "web", 3)
    election = f"mesosdatawatch/{mesos.id}"
    other_writer = registry.register(election)
    keys = {"cluster": "overruled", "clusterinfo": mesos.settings["zookeeper"], "log_dir": "logs", "kubeconfig": ""}
    keys |= {"ca_file": "certificates/ca_file", "client_cert_file": "certificates/cert_file"}
    (fleet.folder / "watch.json").write_text(json.dumps(keys | {"client_key_file": "certificates/key_file"}))
    fleet.start(
        *("mesos-watch", "-f", "watch.json", f"--cluster={mesos.id}", "--metric-port", str(port), "--logtostderr"),
        *("--bcs_zookeeper", fleet.zookeeper.address, "--storage-address", f"{fleet.storage.url}/;"),
        BCS_SYNC_ZOOKEEPER_AUTH="bcs:hunter2",
        BCS_SYNC_STORAGE__TLS__KEY_PASSWORD=PASSWORD,
    )
    becomes(lambda: metric(port, "mesoswatch_queue_total_num", handler="taskgroup"), 3)
    options = ("--config", settings_file(fleet))

    def status():
        return fleet.run("status", *options, expect=1, BCS_SYNC_STORAGE__TLS__KEY_PASSWORD=PASSWORD).stdout

    eventually(lambda: "standing by" in status())
    return SimpleNamespace(
        mesos=mesos, port=port, registry=registry, election=election, other_writer=other_writer, status=status
    )


def take_over(watch):
    watch.registry.client.delete(watch.other_writer)
    becomes(lambda: len(watch.mesos.stored()), 3)
    return watch


@pytest.fixture(scope="class")
def standby(class_fleet):
    with closing(Registry(class_fleet.zookeeper.address)) as registry:
        yield start_mesos_watch(class_fleet, registry)


class TestMesosWatchBehindAnUpstreamInstance:
    def test_it_writes_nothing(self, standby):
        assert (metric(standby.port, "datawatch_mesos_role_state"), standby.mesos.writes()) == (0, [])

    def test_its_health_check_fails(self, standby):
        assert fetch(standby.port, "/healthz").status_code == 503

    def test_status_names_the_leader(self, standby):
        eventually(
            lambda: "standing by, and writing nothing: an upstream instance on old-host leads" in standby.status()
        )
        assert "bcs-mesos-watch is registered" in standby.status()

    def test_keys_without_effect_are_logged_once(self, standby, class_fleet):
        assert class_fleet.log().count("these keys have no effect: log_dir, logtostderr\n") == 1

    def test_it_registers_as_upstream_does(self, standby):
        [_, (node, info)] = standby.registry.members(standby.election)
        assert re.fullmatch(r"_c_[0-9a-f]{32}-127\.0\.0\.1[0-9]{10}", node)
        assert (info["cluster"], info["metric_port"], info["scheme"]) == (standby.mesos.id, standby.port, "http")
        assert info in [each for _, each in standby.registry.members("mesosdatawatch")]


class TestMesosWatchOnceUpstreamHasLeft:
    @pytest.fixture(scope="class")
    @classmethod
    def leader(cls, standby):
        return take_over(standby)

    def test_it_is_healthy(self, leader):
        becomes(lambda: fetch(leader.port, "/healthz").status_code, 200)
        for name in ("role", "cluster", "storage"):
            assert metric(leader.port, f"datawatch_mesos_{name}_state") == 1

    def test_upstreams_metrics_count_its_writes(self, leader):
        port, cluster = leader.port, leader.mesos.id
        labels = {"cluster_id": cluster, "datatype": "TaskGroup", "status": "success"}
        request = labels | {"action": "PUT", "handler": "mesos_cluster_namespace_type_name"}
        becomes(lambda: metric(port, "mesoswatch_sync_total", action="Add", **labels), 3)
        assert metric(port, "mesoswatch_storage_request_total_num", **request) == 3
        assert metric(port, "mesoswatch_storage_request_latency_time_bucket", le="+Inf", **request) == 3
        assert metric(port, "mesoswatch_queue_handler_discard_events", cluster_id=cluster, handler="ccstore") == 0


def test_upstreams_metrics_show_a_refused_write(fleet, registry):
    watch = take_over(start_mesos_watch(fleet, registry))
    fleet.storage.fault = lambda _: storage_refusal()
    watch.mesos.save_taskgroup(samples.taskgroup("shop", "web", 0, status="Lost"))
    becomes(lambda: metric(watch.port, "datawatch_mesos_storage_state"), 0)
    eventually(lambda: metric(watch.port, "mesoswatch_sync_total", action="Update", status="failure"))


def test_mesos_watch_hands_back_when_it_stops_and_has_logged_no_password(fleet, registry):
    watch = take_over(start_mesos_watch(fleet, registry))
    registry.register(watch.election)
    fleet.stop()
    assert [each["hostname"] for _, each in registry.members(watch.election)] == ["old-host"]
    assert "hunter2" not in fleet.log()


def test_records_are_rewritten_for_as_long_as_an_upstream_standby_is_registered(fleet, registry):
    fleet.settings["election"] = {"rewrite_interval": 1}
    mesos = fleet.add_cluster()
    mesos.launch("shop", "web", 3)
    fleet.start_roles()
    fleet.settle()
    assert len(mesos.writes()) == 4 + 3
    standby = registry.register(f"mesosdatawatch/{mesos.id}")
    eventually(lambda: min(Counter(each.path for each in fleet.storage.writes(mesos.id)).values()) >= 3)
    assert fleet.found("upstream-registered", interval=1)
    registry.client.delete(standby)
    eventually(lambda: not fleet.found("upstream-registered"))
    fleet.settle()
    writes = len(mesos.writes())
    mesos.reconcile()
    assert (len(mesos.writes()), len(fleet.cmdb.writes(mesos.id))) == (writes, 3)


def test_it_stops_writing_when_it_loses_its_place_and_starts_again_from_a_listing(fleet, registry):
    mesos = fleet.add_cluster(targets=["storage"])
    [name] = mesos.launch("shop", "web", 1)
    fleet.start_roles()
    fleet.settle()
    election = f"mesosdatawatch/{mesos.id}"
    other_writer = registry.register(election)
    registry.client.delete(f"{BASE}/{election}/{registry.members(election)[0][0]}")
    eventually(lambda: fleet.found("standing-by"))
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 0, status="Lost"))
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 1))
    eventually(lambda: "2 pending" in fleet.run("wait", "--timeout", "0", expect=1).stderr)
    assert "standing by" in fleet.run("reconcile", expect=1).stderr
    record = mesos.stored()[f"shop/{name}"] | {"status": "Lost", "message": "pod is lost"}
    record["containerStatuses"][0]["status"] = "Lost"
    fleet.storage.put(mesos.id, "taskgroup", f"shop/{name}", record)
    assert len(mesos.writes()) == 2
    registry.client.delete(other_writer)
    fleet.settle()
    assert (len(mesos.stored()), len(mesos.writes())) == (2, 3)


def test_a_registry_that_refuses_the_login_is_named_and_nothing_is_written(fleet, own_zookeeper):
    locked = Registry(own_zookeeper.address)
    locked.client.create("/bcs", acl=[make_digest_acl("bcs", "hunter2", all=True)])
    locked.close()
    mesos = fleet.add_cluster(bcs_zookeeper=own_zookeeper.address, zookeeper_auth="bcs:hunter3")
    mesos.launch("shop", "web", 1)
    fleet.start_roles()
    eventually(lambda: "refused the login for /bcs/services/endpoints/mesosdatawatch" in fleet.problems())
    assert mesos.writes() == []
    fleet.stop()
    mesos.settings["zookeeper_auth"] = "bcs:hunter2"
    fleet.start_roles()
    becomes(lambda: (len(mesos.stored()), len(mesos.pods())), (1, 1))


def test_cmdb_synchronizer_yields_to_upstream_and_then_syncs_what_paas_lists(fleet, registry, paas, tmp_path):
    cluster = "BCS-K8S-40001"
    paas.projects = {"p": (3, {cluster: "prod"})}
    fleet.storage.put(cluster, "Pod", "shop/web", pod("web"))
    registry.register("storage", fleet.storage.registration())
    other_writer = registry.register("bkcmdb-synchronizer")
    keys = dict.fromkeys(("zk", "storage_zk"), fleet.zookeeper.address)
    keys |= {"cmdb_addr": f"127.0.0.1:{fleet.cmdb.port}", "cmdb_supplier_id": 7, "cmdb_user": "sync"}
    keys |= {"paas_addr": f"127.0.0.1:{paas.port}", "paas_env": "prod", "paas_cluster_env": "prod"}
    (tmp_path / "sync.json").write_text(json.dumps(keys))
    fleet.start("cmdb-synchronizer", "--file=sync.json", "--redis", fleet.redis.url)
    options = ("--config", settings_file(fleet))
    eventually(lambda: "bcs-bkcmdb-synchronizer runs as an upstream instance" in fleet.problems(*options))
    assert fleet.cmdb.writes(cluster) == []
    registry.client.delete(other_writer)
    becomes(lambda: list(fleet.cmdb.pods(cluster)), ["shop/web"])
    [write] = fleet.cmdb.writes(cluster)
    assert (write.headers["bk_user"], write.headers["http_blueking_supplier_id"]) == ("sync", "7")
    assert "private Redis" not in fleet.log()
