"""The kube target meets the records that upstream's synchronizer left, on both releases."""

import re
from copy import deepcopy

import pytest

from bcs_sync.api.errors import Blocked, WouldReplace
from bcs_sync.model.objects import Replacing, unreadable
from tests.support import kubernetes as k8s
from tests.support.kube_cmdb.synchronizer import RECORDED_ID, fill, restore
from tests.support.kube_target import NODE, POD, SHOP, WEB, key_of, planned, target_for, write_all

REPLACING = {"replace_inherited_pods": True}
RECORDING = {"record_arguments": True, "record_environment": True}
GAME_KINDS = ["GameDeployment.tkex.tencent.com", "GameStatefulSet.tkex.tencent.com"]
JOB = k8s.resource("batch/v1", "Job", "shop", "report")
GAME = k8s.workload("GameDeployment", "shop", "game") | {"apiVersion": "tkex.tencent.com/v1alpha1"}


def plain_pod(name="plain", **metadata):
    pod = k8s.pod("shop", name, "node-a", **metadata)
    pod["spec"]["containers"] = [{"name": "app", "image": "shop/app:1"}]
    return pod


def with_sidecar(pod):
    pod = deepcopy(pod)
    pod["spec"]["initContainers"] = [{"name": "proxy", "image": "p:1", "restartPolicy": "Always"}]
    pod["status"]["initContainerStatuses"] = [{"name": "proxy", "containerID": "containerd://proxy"}]
    return pod


def with_mount(pod):
    pod = deepcopy(pod)
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "logs", "mountPath": "/logs", "subPathExpr": "$(POD)"}]
    return pod


def relabelled(pod):
    return pod | {"metadata": pod["metadata"] | {"labels": {"role": "leader"}}}


def restarted(pod):
    return pod | {"status": pod["status"] | {"containerStatuses": [{"name": "app", "containerID": "containerd://2"}]}}


@pytest.mark.parametrize(
    "pod",
    [POD, plain_pod(labels={"app.kubernetes.io/name": "a"}), with_mount(POD), with_sidecar(POD)],
    ids=["arguments and environment", "labels", "subPathExpr", "a sidecar"],
)
def test_a_pod_that_upstream_recorded_in_its_own_way_is_equal(cmdb, pod):
    fill(cmdb, objects := [NODE, SHOP, WEB, pod])
    assert planned(target_for(cmdb), *objects) == {}
    assert write_all(target_for(cmdb), *objects, may_replace=Replacing.ITSELF) == {}
    assert cmdb.writes() == []


def test_a_job_is_new_and_its_pod_stays_where_upstream_put_it(cmdb):
    fill(cmdb, objects := [NODE, SHOP, JOB, with_sidecar(plain_pod(owner=JOB))])
    assert planned(target_for(cmdb), *objects) == {key_of(JOB): "create"}
    assert write_all(target_for(cmdb), *objects, later := plain_pod("later", owner=JOB)) == {}
    assert {name: pod["ref"]["kind"] for name, pod in cmdb.records("pod").items()} == {"plain": "pods", "later": "job"}
    assert planned(target_for(cmdb), *objects, later) == {}


def test_roles_and_strategies_are_completed_in_place(cmdb):
    node = NODE | {"metadata": NODE["metadata"] | {"labels": {"node-role.kubernetes.io/master": ""}}}
    web = WEB | {"spec": WEB["spec"] | {"updateStrategy": {"rollingUpdate": {"partition": 2}}}}
    fill(cmdb, objects := [node, SHOP, web, POD])
    assert planned(target_for(cmdb), *objects) == {
        key_of(node): "update roles",
        key_of(web): "update rolling_update_strategy",
    }
    assert write_all(target_for(cmdb), *objects) == {}
    assert [each.method for each in cmdb.writes()] == ["PUT", "PUT"]


@pytest.mark.parametrize("pod", [POD, plain_pod()], ids=["with environment", "without"])
def test_an_inherited_pod_with_old_labels_shows_and_is_kept(cmdb, pod):
    fill(cmdb, [NODE, SHOP, WEB, pod])
    target = target_for(cmdb)
    assert planned(target, NODE, SHOP, WEB, relabelled(pod)) == {key_of(pod): "stays labels"}
    [error] = write_all(target, relabelled(pod)).values()
    assert error.may_stay
    assert cmdb.writes() == []


def test_an_inherited_pod_is_made_again_when_it_is_seen_to_change(cmdb):
    fill(cmdb, [NODE, SHOP, WEB, POD])
    assert write_all(target_for(cmdb), relabelled(POD), may_replace=Replacing.ITSELF) == {}
    assert cmdb.records("pod")["web-0"]["labels"] == {"role": "leader"}


def test_an_inherited_pod_whose_container_has_restarted_is_replaced_as_upstream_would(cmdb):
    fill(cmdb, [NODE, SHOP, WEB, POD])
    found = planned(target_for(cmdb), NODE, SHOP, WEB, restarted(POD))
    assert found == {key_of(POD): "replace containers[0].container_uid"}
    assert isinstance(write_all(target_for(cmdb), restarted(POD))[key_of(POD)], WouldReplace)


def test_our_own_pod_with_old_labels_is_not_taken_for_an_inherited_one(cmdb):
    write_all(target_for(cmdb), NODE, SHOP, WEB, POD)
    assert planned(target_for(cmdb), NODE, SHOP, WEB, relabelled(POD)) == {key_of(POD): "replace labels"}


def test_on_request_only_the_pods_that_hold_old_values_are_replaced_and_only_with_leave(cmdb):
    fill(cmdb, objects := [NODE, SHOP, WEB, POD, with_mount(plain_pod())])
    target = target_for(cmdb, REPLACING)
    assert planned(target, *objects) == {key_of(POD): "replace containers[0].args containers[0].environment"}
    assert isinstance(write_all(target, *objects)[key_of(POD)], WouldReplace)
    assert cmdb.writes() == []
    assert write_all(target, *objects, may_replace=Replacing.ITSELF) == {}
    assert "hunter2" not in str(cmdb.application.tables)
    assert planned(target, *objects) == planned(target_for(cmdb), *objects) == {}


def test_recorded_values_equal_upstreams(cmdb):
    fill(cmdb, objects := [NODE, SHOP, WEB, POD])
    assert planned(target_for(cmdb, RECORDING), *objects) == {}


def test_upstreams_choice_among_the_hosts_of_an_address_stays(cmdb):
    fill(cmdb, objects := [NODE, SHOP, WEB, POD], host_id=cmdb.add_host("192.0.2.10", cloud_id=2))
    assert planned(target_for(cmdb), *objects) == {}


def test_nodes_on_upstreams_fixed_host_stay_with_host_id(cmdb):
    fill(cmdb, objects := [NODE, SHOP, WEB, POD], host_id=(fixed := cmdb.add_host("192.0.2.99")))
    assert planned(target_for(cmdb), *objects)[key_of(NODE)] == "replace wrong_host"
    assert planned(target_for(cmdb, host_id=fixed), *objects) == {}


def test_a_game_kind_is_taken_over_once_it_is_read_and_until_then_its_pods_say_so(cmdb):
    fill(cmdb, objects := [NODE, SHOP, GAME, pod := plain_pod(owner=GAME)])
    [error] = write_all(target_for(cmdb), pod).values()
    assert isinstance(error, Blocked)
    assert "add GameDeployment.tkex.tencent.com to extra_kinds" in str(error)
    assert planned(target_for(cmdb, extra_kinds=["GameDeployment.tkex.tencent.com"]), *objects) == {}


def with_every_list(pod):
    pod = deepcopy(pod)
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "logs", "mountPath": "/logs"}]
    return pod


def at(address):
    return NODE | {"status": {"addresses": [{"type": "InternalIP", "address": address}]}}


def test_the_recorded_records_differ_only_where_they_are_incomplete_or_wrong(cmdb):
    objects, dots = restore(cmdb), "labels"
    found = planned(target_for(cmdb, id=RECORDED_ID, extra_kinds=GAME_KINDS), *objects)
    # Each key with a full-width dot gives two lines.
    assert {key: {re.sub(r"(labels)\..*", r"\1", each) for each in row.split()} for key, row in found.items()} == {
        "Namespace//blue-game": {"update", dots},
        "Node//node-b": {"update", "hostname", "roles"},
        "Node//node-d": {"update", dots},
        "Deployment/live/web": {"update", dots, f"selector.match_{dots}"},
        "StatefulSet/shop/db": {"update", "rolling_update_strategy"},
        "StatefulSet/live/db": {"update", f"selector.match_{dots}"},
        "DaemonSet/live/ds": {"update", f"selector.match_{dots}"},
        "GameDeployment/live/arena": {"update", dots, f"selector.match_{dots}"},
        "GameStatefulSet/live/lobby": {"update", f"selector.match_{dots}"},
        "Pod/shop/bare-rich": {"stays", "labels"},
        "Pod/live/waiting": {"delete"},
    }


@pytest.mark.parametrize("table", [{}, RECORDING], ids=["by default", "with environment and arguments"])
def test_the_recorded_records_are_put_right_under_their_own_ids(cmdb, table):
    objects, tables = restore(cmdb), cmdb.application.tables
    ids, cluster = {name: set(records) for name, records in tables.items()}, dict(tables["cluster"][1])
    ids["pod"].remove(cmdb.records("pod")["waiting"]["id"])
    target = target_for(cmdb, table, id=RECORDED_ID, extra_kinds=GAME_KINDS)
    assert write_all(target, *objects).keys() == {"Pod/shop/bare-rich"}
    assert all(ids[name] <= tables[name].keys() for name in ids)
    assert (tables["cluster"][1], cmdb.records("namespace")["red-game"]["bk_biz_id"]) == (cluster, 5)
    assert "\uff0e" not in str(tables)
    assert planned(target, *objects) == {"Pod/shop/bare-rich": "stays labels.role"}


def test_a_pod_whose_label_keys_have_full_width_dots_is_equal_since_cmdb_cannot_update_it(cmdb):
    fill(cmdb, [NODE, SHOP, plain_pod(labels={"a\uff0eb/c": "d"})])
    assert planned(target_for(cmdb), NODE, SHOP, plain_pod(labels={"a.b/c": "d"})) == {}


def test_a_pod_without_an_empty_list_is_inherited_too(cmdb):
    fill(cmdb, [NODE, SHOP, WEB, pod := with_every_list(POD)])
    assert planned(target_for(cmdb, RECORDING), NODE, SHOP, WEB, relabelled(pod)) == {key_of(pod): "stays labels"}


def test_what_an_inherited_pod_may_lack_does_not_show_beside_a_real_difference(cmdb):
    fill(cmdb, [NODE, SHOP, pod := with_sidecar(plain_pod(owner=JOB))])
    assert planned(target_for(cmdb), NODE, SHOP, JOB, restarted(pod))[key_of(pod)] == (
        "replace containers[0].container_uid"
    )


def test_an_inherited_pod_stays_under_its_former_owner_while_that_exists(cmdb):
    fill(cmdb, [NODE, SHOP, WEB, plain_pod(owner=WEB)])
    assert planned(target_for(cmdb), NODE, SHOP, WEB, plain_pod()) == {key_of(plain_pod()): "stays ref.kind ref.name"}


def test_an_inherited_pod_leaves_a_former_owner_that_has_gone(cmdb):
    fill(cmdb, [NODE, SHOP, WEB, plain_pod(owner=WEB)])
    assert planned(target_for(cmdb), NODE, SHOP, plain_pod()) == {
        key_of(WEB): "delete",
        key_of(plain_pod()): "replace ref.kind ref.name",
    }


def test_a_node_that_has_moved_to_another_address_of_its_host_keeps_its_id_and_its_pods(cmdb):
    cmdb.add_host("192.0.2.20,192.0.2.21")
    fill(cmdb, [at("192.0.2.20"), SHOP, WEB, POD])
    assert planned(target_for(cmdb), at("192.0.2.21"), SHOP, WEB, POD) == {key_of(NODE): "update internal_ip[0]"}
    assert write_all(target_for(cmdb), at("192.0.2.21"), SHOP, WEB, POD) == {}
    assert [each.method for each in cmdb.writes()] == ["PUT"]


def test_a_node_whose_new_address_has_no_host_replaces_nothing(cmdb):
    fill(cmdb, [NODE, SHOP, WEB, POD])
    assert planned(target_for(cmdb), at("192.0.2.21"), SHOP, WEB, POD) == {key_of(NODE): "update internal_ip[0]"}


def test_a_node_that_has_moved_to_another_host_is_replaced_with_its_pods_and_says_why(cmdb):
    fill(cmdb, [NODE, SHOP, WEB, POD])
    cmdb.add_host("192.0.2.21")
    assert planned(target_for(cmdb), at("192.0.2.21"), SHOP, WEB, POD) == {
        key_of(NODE): "replace internal_ip[0]",
        key_of(POD): "replace",
    }


def test_a_game_pod_that_was_recorded_before_its_kind_was_read_stays_where_it_is(cmdb):
    write_all(target_for(cmdb), NODE, SHOP, pod := plain_pod(owner=GAME))
    assert planned(target_for(cmdb, extra_kinds=GAME_KINDS), NODE, SHOP, GAME, pod) == {key_of(GAME): "create"}


@pytest.mark.parametrize("content", [b"{", b"[1]", b'{"status": {"addresses": [7]}}', unreadable("it is too large")])
def test_a_node_that_cannot_be_read_does_not_fail_the_context(cmdb, content):
    fill(cmdb, [NODE])
    target = target_for(cmdb)
    assert target.read_context(lambda _: [(key_of(NODE), content)]) == target.read_context()
