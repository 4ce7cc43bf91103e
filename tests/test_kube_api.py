"""CMDB's kube API as a target: batches on their own, and then whole fleets from Mesos and from storage."""

import json
from copy import deepcopy

import pytest

from bcs_sync._clients.http import Blocked, Refused
from bcs_sync._clients.lanes import Lanes
from bcs_sync._keys import make_key
from bcs_sync.settings import Settings
from sandbox import _samples
from tests.support import kubernetes as k8s
from tests.support.targets import FakeKubeCmdb, answer
from tests.support.waiting import becomes, eventually
from workers._targets import open_target
from workers._targets.base import Write

NODE, SHOP = k8s.node("node-a", "192.0.2.10"), k8s.resource("v1", "Namespace", "", "shop")
WEB = k8s.workload("StatefulSet", "shop", "web")
POD = k8s.pod("shop", "web-0", "node-a", owner=WEB)


@pytest.fixture
def cmdb():
    server = FakeKubeCmdb()
    server.add_host("192.0.2.10")
    yield server
    server.stop()


def target_for(cmdb, table=None, **cluster):
    cluster = {"id": "C", "source": "kubernetes", "biz_id": 3} | cluster
    settings = Settings(clusters=[cluster], cmdb={"url": cmdb.url, "api": "kube"} | (table or {}))
    return open_target(settings, settings.clusters[0], "cmdb")


def key_of(value):
    return make_key(value["kind"], value["metadata"]["namespace"], value["metadata"]["name"])


def apply(target, *values, gone=()):
    """Returns the failures. Whatever succeeded must read back as it was wanted."""
    convert = target.converter(target.read_context())
    records = [convert(key_of(value), json.dumps(value).encode()) for value in values]
    writes = [Write(key_of(value), None) for value in gone] + [Write(each.address, each) for each in records]
    outcomes, listing = target.write(writes, Lanes(1)), dict(target.listing())
    for address, record, _ in writes:
        assert outcomes[address] or listing.get(address) == (record and record.digest)
    return {address: error for address, error in outcomes.items() if error}


def test_batches_keep_to_the_limits_in_any_order_and_one_refusal_stays_alone(cmdb):
    nodes = [k8s.node(f"n{number}", "192.0.2.10") for number in range(101)]
    pods = [k8s.pod("shop", f"p{number}", "n7", owner=WEB) for number in range(600)]
    cmdb.fault = lambda each: (
        "/createmany" in each.path and b'"p13"' in each.body and answer(result=False, code=1199006, message="no")
    )
    target = target_for(cmdb)
    assert apply(target, *pods, WEB, *nodes, SHOP).keys() == {"Pod/shop/p13"}
    assert len(cmdb.records("pod")) == 599
    assert len(cmdb.writes()) < 25
    assert isinstance(apply(target, gone=[WEB])["StatefulSet/shop/web"], Blocked)
    assert apply(target, k8s.pod("shop", "bare", "n7"), gone=pods) == {}
    assert apply(target, gone=[SHOP, *nodes, WEB, k8s.pod("shop", "bare", "")]) == {}
    assert [table for table, records in cmdb.application.tables.items() if records] == ["cluster"]


@pytest.mark.parametrize("is_old_release", [False, True])
def test_only_a_recorded_change_recreates_a_pod_and_fields_can_be_cleared(cmdb, is_old_release):
    cmdb.application.lists_containers_by_pod_only = is_old_release
    target, node, web, pod = target_for(cmdb), deepcopy(NODE), deepcopy(WEB), deepcopy(POD)
    node["spec"] = {"taints": [{"key": "only", "value": "a:b,c"}], "unschedulable": True}
    web["spec"] |= {"replicas": 2, "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 1}}}
    assert apply(target, node, web, pod) == {}
    assert cmdb.records("node")["node-a"]["taints"] == {"only": "a:b,c"}
    first = cmdb.records("pod")["web-0"]["id"]
    pod["spec"]["containers"][0]["env"] = []
    assert apply(target, NODE, WEB, pod) == {}
    assert (cmdb.records("pod")["web-0"]["id"], cmdb.records("node")["node-a"]["taints"]) == (first, {})
    pod["status"]["podIP"] = "198.51.100.6"
    assert apply(target, pod) == {}
    assert cmdb.records("pod")["web-0"]["id"] != first


def test_a_node_waits_for_its_host_in_its_cloud_area_and_follows_a_new_one(cmdb):
    moved = k8s.node("node-a", "192.0.2.11")
    assert apply(target_for(cmdb), NODE, POD) == {}
    assert "no host with the address 192.0.2.11" in str(apply(target_for(cmdb), moved)["Node//node-a"])
    cmdb.add_host("192.0.2.11")
    host = cmdb.add_host("192.0.2.99,192.0.2.11", cloud_id=5)
    assert "give the cluster a cloud_id" in str(apply(target_for(cmdb), moved)["Node//node-a"])
    target = target_for(cmdb, cloud_id=5)
    assert apply(target, moved) == {}
    assert target.take_removed() == {"Pod/shop/web-0"}
    assert apply(target, POD) == {}
    assert cmdb.records("pod")["web-0"]["bk_host_id"] == host


def test_a_namespace_moves_only_to_a_business_that_the_settings_name(cmdb):
    def of_project(code):
        return k8s.resource("v1", "Namespace", "", "shop", annotations={"io.tencent.bcs.projectcode": code})

    assert apply(target_for(cmdb), SHOP, NODE, POD) == {}
    target = target_for(cmdb, businesses=[{"biz_id": 7, "projects": ["red"]}, {"biz_id": 8, "namespaces": ["game-*"]}])
    assert apply(target, of_project("red"), POD, k8s.pod("game-1", "bare", "node-a")) == {}
    assert {name: pod["bk_biz_id"] for name, pod in cmdb.records("pod").items()} == {"web-0": 7, "bare": 8}
    writes = cmdb.writes()
    assert apply(target, of_project("unknown")) == {}
    assert cmdb.writes() == writes


def test_through_the_gateway_with_environment_and_arguments_on_request(cmdb):
    table = {"app_code": "sync", "app_secret": "s3cret", "record_environment": True, "record_arguments": True}
    target = target_for(cmdb, table)
    assert apply(target, NODE, POD) == {}
    assert json.loads(cmdb.requests[0].headers["x-bkapi-authorization"])["bk_app_secret"] == "s3cret"
    assert cmdb.records("container")["app"]["environment"] == [{"name": "PASSWORD", "value": "hunter2"}]
    cmdb.fault = lambda _: answer(result=False, code=1640001, message="wrong secret s3cret")
    with pytest.raises(Refused, match=r"wrong secret \(hidden\)"):
        target.probe()


def test_the_stand_in_enforces_limits_uniqueness_and_parents(cmdb):
    apply(target := target_for(cmdb), NODE, POD)
    client = target._client
    for code, call in {
        1199014: lambda: client.create("namespace", [{"bk_cluster_id": 1, "name": "shop"}], biz_id=3),
        1199019: lambda: client.create("workload/job", [{"bk_namespace_id": 9, "name": "x"}], biz_id=3),
        1199035: lambda: client.delete("node", list(range(101)), biz_id=3),
        1199006: lambda: client.delete("node", [1], biz_id=3),
        1199011: lambda: client.update("node", 1, {"name": "x"}, biz_id=3),
        1199998: lambda: client.update("workload/job", 9, {}, biz_id=3),
    }.items():
        with pytest.raises(Refused, match=str(code)):
            call()


def test_a_mesos_cluster_arrives_beside_another_tools_records_and_retires(fleet):
    cmdb, mesos = fleet.use_kube_api(), fleet.add_cluster()
    host = cmdb.add_host("192.0.2.1")
    other = cmdb.add("cluster", name="theirs", uid="OTHER", type="INDEPENDENT_CLUSTER")
    cmdb.add("node", bk_cluster_id=other, bk_host_id=host, name="theirs", internal_ip=["192.0.2.1"])
    cmdb.add(
        "workload/statefulSet", bk_namespace_id=cmdb.add("namespace", bk_cluster_id=other, name="shop"), name="old"
    )
    theirs = deepcopy(dict(cmdb.application.tables))
    first, second = mesos.launch("shop", "web", 2)
    mesos.save("deployment/shop/web", _samples.companions("shop", "web")["deployment"])
    fleet.start_roles()
    eventually(lambda: "has no host with the address 192.0.2.2" in fleet.problems())
    assert cmdb.records("pod").keys() == {first}
    cmdb.add_host("192.0.2.2")
    becomes(lambda: cmdb.records("pod").keys(), {first, second})
    assert cmdb.records("pod")[second]["ref"].items() >= {"kind": "statefulSet", "name": "web"}.items()
    assert cmdb.records("workload/statefulSet")["web"]["replicas"] == 2
    assert cmdb.records("workload/deployment").keys() == {"web"}

    cmdb.records("pod")[first]["labels"] = {"app": "wrong"}
    assert 'labels.app: "wrong" -> "web"' in mesos.run("diff", expect=1).stdout
    mesos.delete(f"application/shop/web/{second}")
    mesos.settle()
    assert mesos.reconcile()["cmdb"].items() >= {"update": 1, "delete": 1}.items()
    assert cmdb.records("node").keys() == {"theirs", "192.0.2.1"}
    mesos.run("diff")

    fleet.stop()
    mesos.settings["id"] = "BCS-MESOS-2"
    fleet.run("retire", mesos.id, "--purge")
    assert {table: records for table, records in cmdb.application.tables.items() if records} == theirs


def test_clusters_in_storage_arrive_and_a_mass_absence_is_held(fleet):
    cmdb, cluster = fleet.use_kube_api(), fleet.add_stored_cluster("BCS-K8S-40001")
    cmdb.add_host("192.0.2.1")
    replicas = k8s.workload("ReplicaSet", "shop", "web-5d8f")
    for number in range(12):
        pod = k8s.pod("shop", f"web-{number}", "node-a", owner=replicas, labels={"pod-template-hash": "5d8f"})
        pod["status"]["hostIP"] = "192.0.2.1"
        fleet.storage.put(cluster, "Pod", f"shop/web-{number}", pod)
    fleet.storage.put(
        fleet.add_stored_cluster("BCS-MESOS-1"),
        "taskgroup",
        "game/0.lobby.game.1.2",
        {"status": "Running", "hostIP": "192.0.2.1"},
    )
    fleet.start_roles()
    fleet.settle()
    assert {pod["ref"]["name"] for pod in cmdb.records("pod").values()} == {"web", "lobby"}
    fleet.run("diff")

    fleet.stop()
    custom = cmdb.add("workload/customResource", bk_namespace_id=cmdb.records("namespace")["shop"]["id"], name="theirs")
    links = {name: cmdb.records("pod")["web-0"][name] for name in ("bk_cluster_id", "bk_namespace_id", "bk_node_id")}
    cmdb.add(
        "pod",
        name="theirs",
        bk_host_id=501,
        operator=[""],
        spec=links | {"ref": {"kind": "customResource", "id": custom}},
    )
    for number in range(1, 12):
        fleet.storage.delete(cluster, "Pod", f"shop/web-{number}")
    fleet.start_roles()
    eventually(lambda: "deletion of 11 Pod records is held" in fleet.problems())
    fleet.run("reconcile", "--allow-deletes")
    becomes(lambda: cmdb.records("pod", "shop").keys(), {"web-0", "theirs"})
