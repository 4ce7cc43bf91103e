"""The kube target meets the records that upstream's synchronizer left, on both releases."""

from copy import deepcopy

import pytest

from bcs_sync.api.errors import Altered, Blocked, WouldReplace
from bcs_sync.model.objects import Replacing
from tests.support import kubernetes as k8s
from tests.support.kube_cmdb.synchronizer import fill
from tests.support.kube_target import NODE, POD, SHOP, WEB, key_of, planned, target_for, write_all

REPLACING = {"replace_inherited_pods": True}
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
    ids=["arguments and environment", "full-width dots", "subPathExpr", "a sidecar"],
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
    assert planned(target, NODE, SHOP, WEB, relabelled(pod)) == {key_of(pod): "update labels"}
    [error] = write_all(target, relabelled(pod)).values()
    assert isinstance(error, Altered)
    assert "differs in labels" in str(error)
    assert error.digest == target.read(key_of(pod)).digest
    assert cmdb.writes() == []
    # Or the ledger's note of it would hide it from a plan.
    assert error.digest != target_for(cmdb, REPLACING).read(key_of(pod)).digest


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
    assert planned(target_for(cmdb, {"record_arguments": True, "record_environment": True}), *objects) == {}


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
