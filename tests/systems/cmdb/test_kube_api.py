"""CMDB's kube API as a target: batches on their own, and then whole fleets from Mesos and from storage."""

import json
from copy import deepcopy

import pytest

from bcs_sync.api.errors import Blocked, Refused, Unconvertible
from bcs_sync.api.gate import WriteGate
from bcs_sync.api.target import Write
from bcs_sync.demo import samples
from bcs_sync.net.server import Response
from tests.support import kubernetes as k8s
from tests.support.kube_cmdb.server import RELEASES
from tests.support.kube_target import NODE, POD, SHOP, WEB, apply, key_of, serving, target_for
from tests.support.targets import answer
from tests.support.waiting import becomes, eventually


@pytest.fixture(params=RELEASES)
def cmdb(request):
    yield from serving(request.param)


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


def test_only_a_recorded_change_recreates_a_pod_and_fields_can_be_cleared(cmdb):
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
    record = target.converter(target.read_context())(key_of(moved), json.dumps(moved).encode())
    applied = target.apply([Write(record.address, record)], WriteGate(1))
    assert (applied.outcomes, applied.removed) == ({record.address: None}, {"Pod/shop/web-0"})
    assert apply(target, POD) == {}
    assert cmdb.records("pod")["web-0"]["bk_host_id"] == host


def test_a_namespace_moves_only_to_a_business_that_the_settings_name(cmdb):
    def of_project(code):
        return k8s.resource("v1", "Namespace", "", "shop", annotations={"io.tencent.bcs.projectcode": code})

    assert apply(target_for(cmdb), SHOP, NODE, POD) == {}
    target = target_for(cmdb, businesses=[{"biz_id": 7, "projects": ["red"]}, {"biz_id": 8, "namespaces": ["game-*"]}])
    stale_context, bare = target.read_context(), k8s.pod("game-1", "bare", "node-a")
    assert "waits for its namespace game-1" in str(apply(target, bare)["Pod/game-1/bare"])
    assert apply(target, of_project("red"), POD, bare, k8s.resource("v1", "Namespace", "", "game-1")) == {}
    assert {name: pod["bk_biz_id"] for name, pod in cmdb.records("pod").items()} == {"web-0": 7, "bare": 8}
    writes = cmdb.writes()
    assert apply(target, of_project("unknown")) == {}
    record = target.converter(stale_context)(key_of(SHOP), json.dumps(SHOP).encode())
    assert target.apply([Write(record.address, record)], WriteGate(1)).outcomes == {record.address: None}
    assert cmdb.writes() == writes


@pytest.mark.parametrize("cmdb", ["3.14.7"], indirect=True)
def test_another_tools_workload_stops_a_move_before_it_deletes_and_its_pod_is_not_recorded_twice(cmdb):
    assert apply(target_for(cmdb), SHOP, NODE, POD) == {}
    custom = cmdb.add("workload/customResource", bk_namespace_id=cmdb.records("namespace")["shop"]["id"], name="theirs")
    before, moving = cmdb.records("pod")["web-0"], target_for(cmdb, businesses=[{"biz_id": 7, "namespaces": ["shop"]}])
    assert "another tool has the customResource theirs" in str(apply(moving, SHOP)["Namespace//shop"])
    add_foreign_pod(cmdb, "game-0", custom)
    failures = apply(target_for(cmdb), k8s.pod("shop", "game-0", "node-a"))
    assert "another tool has recorded it under its customResource theirs" in str(failures["Pod/shop/game-0"])
    assert cmdb.records("pod")["web-0"] == before
    assert len(cmdb.application.tables["pod"]) == 2


def add_foreign_pod(cmdb, name, workload_id):
    links = {link: cmdb.records("pod")["web-0"][link] for link in ("bk_cluster_id", "bk_namespace_id", "bk_node_id")}
    spec = links | {"ref": {"kind": "customResource", "id": workload_id}}
    cmdb.add("pod", name=name, bk_host_id=501, operator=[""], spec=spec)


def test_no_pod_counts_as_written_when_its_batch_breaks_off_after_the_deletions(cmdb):
    assert apply(target := target_for(cmdb), NODE, POD) == {}
    changed = deepcopy(POD)
    changed["status"]["podIP"] = "198.51.100.6"
    cmdb.fault = lambda each: "/deletemany" in each.path and Response(b"", 500)
    assert apply(target, k8s.pod("shop", "new", "node-a"), changed).keys() == {"Pod/shop/new", "Pod/shop/web-0"}


def test_a_zero_is_recorded(cmdb):
    web = k8s.workload("Deployment", "shop", "web")
    web["spec"] |= {"replicas": 0, "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0}}}
    assert apply(target_for(cmdb), web) == {}
    stored = cmdb.records("workload/deployment")["web"]
    assert (stored["replicas"], stored["rolling_update_strategy"]["max_unavailable"]["int_val"]) == (0, 0)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("Pod/shop/web-0", None),
        ("Pod/shop/web-0", {}),
        ("Pod/shop/web-0", k8s.pod("shop", "web-0", 7)),
        ("Pod/shop/web-0", POD | {"status": POD["status"] | {"hostIP": ["192.0.2.10"]}}),
        ("Node//node-a", k8s.node("node-a", 7)),
    ],
)
def test_an_empty_or_misshapen_object_is_unreadable_and_so_neither_deleted_nor_sent(cmdb, key, value):
    with pytest.raises(Unconvertible, match=r"is empty|does not have the shape"):
        target_for(cmdb).converter(b"")(key, json.dumps(value).encode())


def test_an_implied_node_that_is_in_use_again_stays(cmdb):
    cmdb.add_host("192.0.2.1")
    target, group = target_for(cmdb, source="zookeeper", zookeeper="127.0.0.1:1"), samples.taskgroup("shop", "web", 0)
    record = target.converter(b"")(f"taskgroup/shop/{group['ID']}", json.dumps(group).encode())
    assert set(
        target.apply([Write(record.address, record), Write("node//192.0.2.1", None)], WriteGate(1)).outcomes.values()
    ) == {None}
    assert cmdb.records("node").keys() == {"192.0.2.1"}


def test_through_the_gateway_with_environment_and_arguments_on_request(cmdb):
    table = {"app_code": "sync", "app_secret": "s3cret", "record_environment": True, "record_arguments": True}
    target = target_for(cmdb, table)
    assert apply(target, NODE, POD) == {}
    assert json.loads(cmdb.requests[0].headers["x-bkapi-authorization"])["bk_app_secret"] == "s3cret"
    assert cmdb.records("container")["app"]["environment"] == [{"name": "PASSWORD", "value": "hunter2"}]
    cmdb.fault = lambda _: answer(result=False, code=1640001, message="wrong secret s3cret")
    with pytest.raises(Refused, match=r"wrong secret \(hidden\)"):
        target.probe()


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
    mesos.save("deployment/shop/web", samples.companions("shop", "web")["deployment"])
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
    add_foreign_pod(cmdb, "theirs", custom)
    for number in range(1, 12):
        fleet.storage.delete(cluster, "Pod", f"shop/web-{number}")
    fleet.start_roles()
    eventually(lambda: fleet.found("deletions-held", kind="Pod", count=11))
    fleet.run("reconcile", "--allow-deletes")
    becomes(lambda: cmdb.records("pod", "shop").keys(), {"web-0", "theirs"})


def test_check_and_status_name_a_business_that_does_not_exist(fleet):
    cmdb, cluster = fleet.use_kube_api(), fleet.add_stored_cluster("BCS-K8S-40001", biz_id=999)
    fleet.storage.put(cluster, "StatefulSet", "shop/web", WEB)
    assert "no business 999" in fleet.run("check", expect=1).stdout
    fleet.start_roles()
    eventually(lambda: "no business 999" in fleet.problems())
    assert cmdb.writes() == []
