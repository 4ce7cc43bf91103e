"""The kube target at its edges, against both releases: odd objects, wrong settings, and records that must be remade."""

import json
from copy import deepcopy

import pytest

from bcs_sync.api.errors import Altered, Blocked, TargetError, WouldReplace
from bcs_sync.api.gate import WriteGate
from bcs_sync.api.target import Write
from bcs_sync.demo import samples
from bcs_sync.model.findings import Finding
from bcs_sync.model.objects import Replacing
from bcs_sync.net.server import Response
from bcs_sync.report.fields import describe, differing_fields
from tests.support import kubernetes as k8s
from tests.support.kube_target import NODE, POD, SHOP, WEB, apply, dropping, key_of, target_for
from tests.support.targets import answer, digests

GAMES = {"extra_kinds": ["GameDeployment.tkex.tencent.com", "GameStatefulSet.tkex.tencent.com"]}
GUEST = {"businesses": [{"biz_id": 7, "namespaces": ["shop"]}]}
MISSING_GUEST = {"businesses": [{"biz_id": 999, "namespaces": ["shop"]}]}
MOVED_NODE = k8s.node("node-a", "192.0.2.11")
CHANGED_POD = POD | {"status": POD["status"] | {"podIP": "198.51.100.6"}}


def desired(target, value):
    return target.converter(target.read_context())(key_of(value), json.dumps(value).encode())


def listed(target, value):
    return {each.address: each for each in target.records()}[key_of(value)]


def write(target, value, may_replace=Replacing.WITH_DEPENDANTS):
    record = desired(target, value)
    return target.apply([Write(record.address, record, may_replace=may_replace)], WriteGate(1)).outcomes[record.address]


def shown(target, value):
    return describe(differing_fields(target, listed(target, value), desired(target, value)))


def replaces(target, value):
    return listed(target, value).identity != desired(target, value).identity


def game(kind, **strategy):
    value = k8s.workload(kind, "shop", "game") | {"apiVersion": "tkex.tencent.com/v1alpha1"}
    own = strategy if kind == "GameDeployment" else {"rollingUpdate": strategy}
    value["spec"] |= {"replicas": 5, "updateStrategy": {"type": "InplaceUpdate", **own}}
    return value


@pytest.mark.parametrize("kind", ["GameDeployment", "GameStatefulSet"])
def test_a_partition_is_recorded_as_a_number_of_pods_or_not_at_all(cmdb, kind):
    target, table = target_for(cmdb, **GAMES), f"workload/g{kind[1:]}"
    for given, recorded in [(2, 2), ("50%", 3), ("4", 4), ("half", None), (1.0, 1), (2**63, None), (0, 0), ("9%", 1)]:
        value = game(kind, partition=given, maxSurge=f"{len(cmdb.requests)}%")
        assert apply(target, NODE, value, k8s.pod("shop", "game-0", "node-a", owner=value)) == {}
        assert cmdb.records(table)["game"]["rolling_update_strategy"]["partition"] == recorded
    assert cmdb.records("pod")["game-0"]["ref"]["name"] == "game"


@pytest.mark.parametrize("kind", ["DaemonSet", "CronJob", "Job"])
def test_an_update_adds_no_field_that_the_object_lacks(cmdb, kind):
    for labels in ({"a": "1"}, {"a": "2"}):
        assert apply(target_for(cmdb), k8s.resource("apps/v1", kind, "shop", "agent", labels=labels)) == {}
    stored = cmdb.records(f"workload/{kind[0].lower()}{kind[1:]}")["agent"]
    assert stored["labels"] == {"a": "2"}
    assert not stored.keys() & {"replicas", "min_ready_seconds", "selector", "strategy_type"}


def test_a_sidecar_is_a_container_and_an_init_container_that_ends_is_not(cmdb):
    pod = deepcopy(POD)
    pod["spec"]["initContainers"] = [{"name": "proxy", "image": "p:1", "restartPolicy": "Always"}, {"name": "setup"}]
    pod["status"]["initContainerStatuses"] = [{"name": name, "containerID": name} for name in ("proxy", "setup")]
    assert apply(target_for(cmdb), NODE, pod) == {}
    assert cmdb.records("container").keys() == {"app", "proxy"}


@pytest.mark.parametrize(
    ("version", "kind", "recorded"),
    [
        ("apps.kruise.io/v1beta1", "StatefulSet", "pods"),
        ("batch.volcano.sh/v1alpha1", "Job", "pods"),
        ("example.com/v1", "ReplicaSet", "pods"),
        ("example.com/v1", "GameDeployment", "pods"),
        ("extensions/v1beta1", "DaemonSet", "daemonSet"),
        ("apps/v1", "ReplicaSet", "deployment"),
    ],
)
def test_an_owner_is_known_by_its_group_and_kind(cmdb, version, kind, recorded):
    owner = k8s.resource(version, kind, "shop", "cache-5d")
    pod = k8s.pod("shop", "cache-0", "node-a", owner=owner, labels={"pod-template-hash": "5d"})
    assert apply(target_for(cmdb, **GAMES), NODE, pod) == {}
    workloads = [table for table, records in cmdb.application.tables.items() if "/" in table and records]
    assert workloads == [f"workload/{recorded}"]


def test_a_game_kind_of_another_group_is_no_workload(cmdb):
    assert "GameDeployment" not in target_for(cmdb, extra_kinds=["GameDeployment.example.com"]).kinds


def test_a_business_that_does_not_exist_is_named_and_gets_nothing(cmdb):
    target, record = target_for(cmdb, biz_id=999), desired(target_for(cmdb), SHOP)
    for step in (target.check, target.probe, target.read_context):
        with pytest.raises(TargetError, match="no business 999"):
            step()
    assert "no business 999" in str(
        target.apply([Write(record.address, record)], WriteGate(1)).outcomes[record.address]
    )
    assert cmdb.writes() == []


def test_records_in_a_business_that_does_not_exist_can_be_purged(cmdb):
    cmdb.add(
        "namespace", 999, name="shop", bk_cluster_id=cmdb.add("cluster", 999, name="C", uid="C", type="SHARE_CLUSTER")
    )
    [address] = digests(target := target_for(cmdb, biz_id=999))
    assert target.apply([Write(address, None)], WriteGate(1)).outcomes == {address: None}
    target.forget_cluster()
    assert not any(cmdb.application.tables.values())


def test_a_guest_that_does_not_exist_stops_only_its_own_namespaces(cmdb):
    target = target_for(cmdb, **MISSING_GUEST)
    with pytest.raises(TargetError, match="no business 999"):
        target.check()
    failures = apply(target, NODE, SHOP, POD, k8s.pod("other", "bare", "node-a"))
    assert failures.keys() == {key_of(SHOP), key_of(POD)}
    assert all("no business 999" in str(each) for each in failures.values())
    assert cmdb.records("namespace").keys() == {"other"}


def test_a_namespace_is_not_deleted_to_move_it_to_a_business_that_does_not_exist(cmdb):
    apply(target_for(cmdb), NODE, SHOP, POD)
    before = cmdb.records("pod")
    assert "no business 999" in str(write(target_for(cmdb, **MISSING_GUEST), SHOP))
    assert cmdb.records("pod") == before


def test_a_namespace_whose_business_has_gone_is_named_and_gets_no_more(cmdb):
    apply(target_for(cmdb, **GUEST), NODE, SHOP, POD)
    cmdb.application.businesses.remove(7)
    target, writes = target_for(cmdb, **GUEST), cmdb.writes()
    assert desired(target, SHOP).remark == Finding("no-such-business", biz_id=7)
    assert "no business 7" in str(write(target, CHANGED_POD))
    assert cmdb.writes() == writes


@pytest.mark.parametrize(
    "refusal",
    [
        Response(b'{"code": 1640301, "message": "not granted"}', 403),
        answer(result=False, code=9900403, message="not granted"),
    ],
)
def test_without_the_grant_to_look_businesses_up_it_says_so_and_writes(cmdb, refusal):
    cmdb.fault = lambda each: "/biz/search" in each.path and refusal
    target = target_for(cmdb, **GUEST)
    assert "search_business" in target.check()
    assert "not granted" in target.check()
    assert apply(target, NODE, SHOP, POD) == {}


def test_a_business_with_hosts_exists_though_the_user_may_not_see_it(cmdb):
    cmdb.application.businesses.clear()
    assert apply(target_for(cmdb), NODE, POD) == {}


def test_a_lookup_that_breaks_off_lets_nothing_into_a_doubtful_business(cmdb):
    record = desired(target := target_for(cmdb, **MISSING_GUEST), SHOP)
    cmdb.fault = lambda each: "/biz/search" in each.path and Response(b"", 504)
    assert "504" in str(target.apply([Write(record.address, record)], WriteGate(1)).outcomes[record.address])
    assert cmdb.records("namespace") == {}


def test_a_guest_is_not_taken_for_the_owner_of_a_shared_cluster(cmdb):
    apply(target_for(cmdb, **GUEST), NODE, SHOP, POD)
    guest, writes = target_for(cmdb, biz_id=7), cmdb.writes()
    for step in (guest.check, guest.probe, guest.forget_cluster, lambda: list(guest.records())):
        with pytest.raises(TargetError, match="belongs to business 3"):
            step()
    assert "belongs to business 3" in str(guest.apply([Write(key_of(POD), None)], WriteGate(1)).outcomes[key_of(POD)])
    assert cmdb.writes() == writes


def test_a_cluster_of_another_business_is_named_as_such_with_the_servers_words(cmdb):
    apply(target_for(cmdb), SHOP)
    error = str(write(target_for(cmdb, biz_id=4), SHOP))
    assert "another business" in error
    assert "duplicated instances" in error or "New data failed" in error


def test_the_pod_api_of_a_released_cmdb_points_to_the_kube_api(cmdb):
    target = target_for(cmdb, {"api": "pods"})
    for step in (
        target.check,
        target.read_context,
        lambda: list(target.records()),
        lambda: target.plugin.delete(key_of(POD)),
    ):
        with pytest.raises(TargetError, match=r'has no pod API; set cmdb.api = "kube".*rewrite request failed'):
            step()


@pytest.mark.parametrize("status", [200, 404])
def test_a_cmdb_without_the_kube_routes_is_named_as_such(cmdb, status):
    cmdb.fault = lambda _: Response(b"404: Page Not Found", status)
    with pytest.raises(TargetError, match=r'has no such route of the kube API.*cmdb.api = "pods".*404: Page Not'):
        target_for(cmdb).probe()


@pytest.mark.parametrize("status", [200, 404])
def test_a_cmdb_without_the_pod_routes_is_named_as_such(cmdb, status):
    cmdb.fault = lambda _: Response(b"404: Page Not Found", status)
    with pytest.raises(TargetError, match=r'has no pod API; set cmdb.api = "kube".*404: Page Not Found'):
        target_for(cmdb, {"api": "pods"}).check()


def test_a_deletion_that_must_wait_carries_the_servers_words(cmdb):
    apply(target := target_for(cmdb), NODE, POD)
    [error] = apply(target, gone=[NODE]).values()
    assert isinstance(error, Blocked)
    assert "no pods can exist under the node" in str(error)


def test_a_deletion_refused_for_another_cause_than_dependants_is_a_failure(cmdb):
    apply(target := target_for(cmdb), NODE)
    cmdb.fault = lambda each: "/deletemany" in each.path and answer(result=False, code=1199006, message="'bk_biz_id'")
    [error] = apply(target, gone=[NODE]).values()
    assert not isinstance(error, Blocked)


def test_a_deletion_that_another_tools_record_prevents_names_it(cmdb):
    apply(target := target_for(cmdb), SHOP)
    cmdb.add("workload/gameDeployment", bk_namespace_id=cmdb.records("namespace")["shop"]["id"], name="theirs")
    [error] = apply(target, gone=[SHOP]).values()
    assert "another tool has the gameDeployment theirs" in str(error)


def test_nodes_are_bound_by_either_family_of_address_in_any_spelling(cmdb):
    only_v6, dual = cmdb.add_host("2001:db8::40"), cmdb.add_host("192.0.2.41,2001:db8::41,2001:db8::42")
    addresses = {"a": "2001:db8::40", "b": "2001:DB8:0::42", "c": "192.0.2.41", "d": "fe80::1%eth0", "e": "no:address"}
    nodes = [k8s.node(name, address) for name, address in addresses.items()]
    assert apply(target_for(cmdb), *nodes, k8s.pod("shop", "bare", "a")).keys() == {"Node//d", "Node//e"}
    assert {name: node["bk_host_id"] for name, node in cmdb.records("node").items()} == {
        "a": only_v6,
        "b": dual,
        "c": dual,
    }


def test_a_pod_on_a_node_without_a_host_gives_one_reason_with_or_without_the_node_in_its_batch(cmdb):
    addresses = [{"type": "InternalIP", "address": each} for each in ("192.0.2.99", "2001:db8::99")]
    node = NODE | {"status": {"addresses": addresses}}
    pod = POD | {"status": POD["status"] | {"hostIP": "192.0.2.99"}}
    together, alone = (str(apply(target_for(cmdb), *batch)[key_of(pod)]) for batch in ([node, pod], [pod]))
    assert together == alone
    assert "node node-a: business 3 has no host with the address 192.0.2.99;" in alone


def test_a_binding_stays_when_its_address_appears_in_another_cloud_area(cmdb):
    apply(target := target_for(cmdb), NODE, POD)
    before = cmdb.records("pod")
    cmdb.add_host("192.0.2.10", cloud_id=2)
    assert apply(target, NODE | {"spec": {"unschedulable": True}}, POD) == {}
    assert cmdb.records("pod") == before


def test_a_node_on_the_wrong_host_shows_and_is_replaced(cmdb):
    apply(target := target_for(cmdb), NODE, POD)
    cmdb.records("node")["node-a"]["bk_host_id"] = cmdb.add_host("192.0.2.11")
    assert shown(target, NODE) == ['wrong_host: "bound to host 502, but its address is that of host 501" -> (absent)']
    assert listed(target, NODE).digest == target.read(key_of(NODE)).digest != desired(target, NODE).digest
    assert replaces(target, NODE)
    assert apply(target, NODE, POD) == {}
    assert cmdb.records("node")["node-a"]["bk_host_id"] == 501


def test_a_pod_on_another_host_than_its_node_shows_and_is_replaced(cmdb):
    apply(target := target_for(cmdb), NODE, POD)
    cmdb.records("pod")["web-0"]["bk_host_id"] = 502
    assert shown(target, POD) == ['wrong_host: "bound to host 502, but its node to host 501" -> (absent)']
    assert apply(target, POD) == {}
    assert cmdb.records("pod")["web-0"]["bk_host_id"] == 501


def test_a_mesos_agent_on_the_wrong_host_shows_in_its_pods_and_is_replaced_with_them(cmdb):
    right = cmdb.add_host("192.0.2.1")
    target = target_for(cmdb, source="zookeeper", zookeeper="127.0.0.1:1")
    groups = [samples.taskgroup("shop", name, 0) for name in ("web", "db")]
    records = [target.converter(b"")(f"taskgroup/shop/{each['ID']}", json.dumps(each).encode()) for each in groups]
    writes = [Write(each.address, each, may_replace=Replacing.ITSELF) for each in records]
    target.apply(writes, WriteGate(1))
    for record in (*cmdb.records("node").values(), *cmdb.records("pod").values()):
        record["bk_host_id"] = 501
    assert all(digests(target)[each.address] != each.digest for each in records)
    assert [type(each) for each in target.apply(writes[:1], WriteGate(1)).outcomes.values()] == [WouldReplace]
    assert list(target.apply(writes, WriteGate(1)).outcomes.values()) == [None, None]
    assert all(digests(target)[each.address] == each.digest for each in records)
    assert {each["bk_host_id"] for each in cmdb.records("pod").values()} == {right}


def test_a_pod_that_is_recorded_twice_shows_as_such(cmdb):
    apply(target := target_for(cmdb), NODE, POD, k8s.pod("shop", "bare", "node-a"))
    bare = cmdb.records("pod")["bare"]
    spec = {name: bare[name] for name in ("bk_cluster_id", "bk_namespace_id", "bk_node_id", "ref")}
    cmdb.add("pod", name="web-0", bk_host_id=501, operator=[""], spec=spec)
    assert 'duplicate: "it has more than one record" -> (absent)' in shown(target, POD)
    assert "recorded" not in "".join(shown(target, POD))
    assert target.read(key_of(POD)).digest == listed(target, POD).digest
    assert apply(target, POD) == {}
    assert len(cmdb.application.tables["pod"]) == 2


def test_only_a_change_that_cmdb_cannot_make_in_place_changes_the_identity(cmdb):
    apply(target := target_for(cmdb), NODE, SHOP, WEB, POD)
    for value in (NODE, SHOP, WEB):
        assert not replaces(target, value | {"metadata": value["metadata"] | {"labels": {"new": "label"}}})
    assert not replaces(target, POD)
    assert replaces(target, CHANGED_POD)
    assert replaces(target, MOVED_NODE)
    assert replaces(target_for(cmdb, **GUEST), SHOP)


def test_a_node_that_is_bound_by_its_second_address_counts_as_replaced_when_that_changes(cmdb):
    def with_addresses(*addresses):
        return NODE | {"status": {"addresses": [{"type": "InternalIP", "address": each} for each in addresses]}}

    assert apply(target := target_for(cmdb), with_addresses("198.51.100.1", "192.0.2.10")) == {}
    assert not replaces(target, with_addresses("192.0.2.10", "198.51.100.1"))
    assert replaces(target, with_addresses("198.51.100.1", "192.0.2.11"))


@pytest.mark.parametrize(
    ("value", "needed"),
    [(CHANGED_POD, Replacing.ITSELF), (MOVED_NODE, Replacing.WITH_DEPENDANTS), (SHOP, Replacing.WITH_DEPENDANTS)],
)
def test_nothing_is_deleted_beyond_what_the_write_may_replace(cmdb, value, needed):
    apply(target_for(cmdb, businesses=[{"biz_id": 8}]), NODE, SHOP, POD)
    cmdb.add_host("192.0.2.11")
    target, writes = target_for(cmdb, **GUEST), cmdb.writes()
    for allowed in range(needed):
        assert isinstance(write(target, value, Replacing(allowed)), WouldReplace)
    assert cmdb.writes() == writes
    assert write(target, value, needed) is None


def test_a_parent_without_dependants_replaces_only_itself(cmdb):
    apply(target_for(cmdb), NODE, SHOP, bare := k8s.pod("shop", "bare", "node-a"))
    apply(target_for(cmdb), gone=[bare])
    assert isinstance(write(target_for(cmdb, **GUEST), SHOP, Replacing.NOTHING), WouldReplace)
    assert write(target_for(cmdb, **GUEST), SHOP, Replacing.ITSELF) is None


def test_a_pod_that_cannot_be_made_again_is_not_deleted(cmdb):
    apply(target := target_for(cmdb), NODE, POD)
    before, pod = cmdb.records("pod")["web-0"], deepcopy(CHANGED_POD)
    spec = {name: before[name] for name in ("bk_cluster_id", "bk_namespace_id", "bk_node_id")}
    theirs = cmdb.add("workload/gameDeployment", bk_namespace_id=spec["bk_namespace_id"], name="theirs")
    spec["ref"] = {"kind": "gameDeployment", "id": theirs}
    cmdb.add("pod", name="web-0", bk_host_id=501, operator=[""], spec=spec)
    assert "another tool" in str(write(target, pod))
    assert before["id"] in cmdb.application.tables["pod"]


@pytest.mark.parametrize(("value", "field", "path"), [(POD, "ports", "containers.ports"), (POD, "ip", "ip")])
def test_a_new_record_that_reads_back_altered_is_named_with_its_listed_digest(cmdb, value, field, path):
    apply(target := target_for(cmdb), NODE)
    dropping(cmdb, field)
    error = write(target, value)
    assert isinstance(error, Altered)
    assert str(error).endswith(f" {path}")
    assert error.digest == listed(target, value).digest


def test_an_update_that_reads_back_altered_is_named_with_its_listed_digest(cmdb):
    apply(target := target_for(cmdb), NODE)
    dropping(cmdb, "unschedulable")
    error = write(target, NODE | {"spec": {"unschedulable": True}})
    assert str(error).endswith(" unschedulable")
    assert error.digest == listed(target, NODE).digest


def test_a_second_listing_makes_no_call_for_each_pod(cmdb):
    apply(target_for(cmdb), NODE, *(k8s.pod("shop", f"p{number}", "node-a") for number in range(30)))
    first = digests(target := target_for(cmdb))
    cmdb.requests.clear()
    assert digests(target) == first
    assert sum("/container" in each.path for each in cmdb.requests) == 1


def test_no_write_begins_once_the_gate_has_closed(cmdb):
    def after(allowed, target, *values):
        limit, records = len(cmdb.writes()) + allowed, [desired(target, each) for each in values]
        gate = WriteGate(1, lambda: len(cmdb.writes()) < limit)
        outcomes = target.apply([Write(each.address, each) for each in records], gate).outcomes
        assert len(cmdb.writes()) <= limit
        assert all(digests(target)[each.address] == each.digest for each in records if each.address in outcomes)
        return len(outcomes) == len(values)

    cmdb.add_host("192.0.2.11")
    for target, values in (
        (target_for(cmdb), (NODE, SHOP, WEB, POD)),
        (target_for(cmdb, **GUEST), (MOVED_NODE, SHOP, WEB, CHANGED_POD)),
    ):
        assert not after(0, target, *values)
        assert any(after(1, target, *values) for _ in range(20))
