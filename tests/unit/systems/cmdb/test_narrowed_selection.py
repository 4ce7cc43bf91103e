"""CMDB under a selection that leaves out parents, children or labels."""

import pytest

from bcs_sync.api import Write, WriteGate
from bcs_sync.model.objects import Replacing
from bcs_sync.systems.cmdb.pods.records import labels_in
from tests.support import kubernetes as k8s
from tests.support.kube_cmdb.synchronizer import fill
from tests.support.kube_target import NODE, SHOP, WEB, apply, key_of, planned, target_for, write_all

POD = k8s.pod("shop", "web-0", "node-a", owner=WEB)
POD["status"]["hostIP"] = "192.0.2.10"
BATCH = k8s.pod("shop", "batch", "node-a", labels={"example.com/tier": "batch"})
NOT_BATCH = {"label_selectors": {"Pod": "example.com/tier!=batch"}}
GUEST = {"businesses": [{"biz_id": 7, "namespaces": ["shop"]}]}


def test_pods_alone_make_the_parents_that_they_need(cmdb):
    target = target_for(cmdb, kinds=["Pod"])
    assert write_all(target, POD) == write_all(target, BATCH) == {}
    assert (cmdb.records("node")["node-a"]["bk_host_id"], cmdb.records("pod")["web-0"]["ref"]["kind"]) == (501, "pods")
    assert planned(target, POD, BATCH) == {}
    assert planned(target) == {key_of(POD): "delete", key_of(BATCH): "delete"}


def test_a_pod_stays_under_a_workload_whose_kind_is_no_longer_read_and_is_still_ours(cmdb):
    write_all(target_for(cmdb), NODE, SHOP, WEB, POD)
    target, before = target_for(cmdb, kinds=["Pod"]), cmdb.records("pod")
    assert planned(target, POD) == write_all(target, POD, may_replace=Replacing.ITSELF) == {}
    assert cmdb.records("pod") == before
    assert apply(target, gone=[POD]) == {}
    assert (cmdb.records("pod"), cmdb.records("workload/statefulSet").keys()) == ({}, {"web"})


def test_without_namespace_objects_the_settings_place_a_namespace(cmdb, gateway):
    target = target_for(cmdb, gateway=gateway, kinds=["Pod"], **GUEST)
    failures = write_all(target, other := k8s.pod("other", "a", "node-a"), POD)
    assert cmdb.records("pod")["web-0"]["bk_biz_id"] == 7
    assert "if Namespaces are not read, name it in" in str(failures[key_of(other)])


def test_a_record_whose_labels_are_not_selected_is_not_surplus(cmdb):
    fill(cmdb, [NODE, SHOP, WEB, POD, BATCH])
    assert planned(target_for(cmdb, **NOT_BATCH), NODE, SHOP, WEB) == {key_of(POD): "delete"}


@pytest.mark.parametrize("selection", [NOT_BATCH, {"exclude_names": ["batch"]}, {"exclude_kinds": ["Pod"]}])
@pytest.mark.parametrize("parent", [SHOP, k8s.node("node-a", "192.0.2.11")], ids=["namespace", "node"])
def test_no_parent_is_replaced_over_a_record_outside_the_selection(cmdb, selection, parent):
    fill(cmdb, [NODE, SHOP, BATCH], type="SHARE_CLUSTER")
    cmdb.add_host("192.0.2.11")
    failures = write_all(target_for(cmdb, **selection, **GUEST), parent, may_replace=Replacing.WITH_DEPENDANTS)
    assert "the pod batch below it is outside the cluster's selection" in str(failures[key_of(parent)])
    assert cmdb.writes() == []


def test_a_namespace_that_has_gone_waits_for_a_record_outside_the_selection_and_names_it(cmdb):
    fill(cmdb, [NODE, SHOP, WEB])
    [error] = apply(target_for(cmdb, exclude_kinds=["StatefulSet"]), gone=[SHOP]).values()
    assert "the statefulSet web below it is outside the cluster's selection" in str(error)


def test_a_workload_that_stops_matching_stays_until_its_pods_have_gone(cmdb):
    write_all(target := target_for(cmdb, label_selectors={"StatefulSet": "!hidden"}), NODE, SHOP, WEB, POD)
    assert list(target.apply([Write(key_of(WEB), None)], WriteGate(1)).outcomes.values()) == [None]
    assert planned(target, NODE, SHOP, POD) == {}
    assert planned(target, NODE, SHOP) == {key_of(POD): "delete", key_of(WEB): "delete"}


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ('{"example\uff0ecom/tier":"a"}', {"example.com/tier": "a"}),
        (None, {}),
        ("[]", None),
        ("{", None),
        ('{"a":"%s"}' % ("x" * 1900), None),
    ],
    ids=["readable", "unset", "no map", "broken", "perhaps shortened"],
)
def test_a_record_of_the_pod_api_gives_its_labels_only_if_they_are_certain(text, labels):
    assert labels_in({"bk_pod_labels": text}) == labels
