"""The summary with which `diff` ends."""

import json

from bcs_sync.fleet.targets import open_target
from bcs_sync.model.objects import Coverage
from bcs_sync.report.comparison import Comparison, _compare_target
from bcs_sync.settings.whole import Settings
from tests.support import kubernetes as k8s
from tests.support.kube_target import NODE, SHOP, key_of, target_for, write_all
from tests.support.routes import route_of

ID = "BCS-K8S-40001"
WHOLE = Coverage()


def compared(target, *values, coverage=WHOLE):
    found = Comparison()
    _compare_target(target, {key_of(each): json.dumps(each).encode() for each in values}, coverage, found)
    return found


def lines(found):
    [summary] = found.summaries.values()
    return [" ".join(line.split()) for line in summary.lines()]


def storage_with(storage, *values, **cluster):
    for each in values:
        storage.put(ID, each["kind"], key_of(each).partition("/")[2], each)
    settings = Settings(clusters=[{"id": ID, "source": "kubernetes"} | cluster], storage={"urls": [storage.url]})
    return open_target(route_of(settings, "storage"))


def service(name, namespace="shop", **metadata):
    return k8s.resource("v1", "Service", namespace, name, **metadata)


def test_each_record_is_counted_once(storage):
    stored = [service("same"), service("edited"), service("gone"), service("apart", "other")]
    target = storage_with(storage, *stored, k8s.resource("v1", "Ingress", "shop", "dead"), namespaces=["shop"])
    assert lines(compared(target, service("same"), service("edited", labels={"a": "b"}), service("new"))) == [
        "Stay as they are 1 (1 Service)",
        "Updated in place 1 (1 Service)",
        "Get a new id 0",
        "Created 1 (1 Service)",
        "Deleted 1 (1 Service)",
        "Nobody keeps current 2 (1 Ingress, 1 Service)",
        "not among the synced kinds: 1 Ingress",
        "outside the selection: 1 Service",
    ]


def test_deletions_that_the_guard_would_hold_are_named(storage):
    target = storage_with(storage, *(service(f"gone-{number}") for number in range(12)))
    assert "Wait for your approval 12 (12 Service)" in lines(compared(target))


def test_records_of_a_forbidden_kind_are_neither_right_nor_deleted(storage):
    found = compared(storage_with(storage, service("frozen")), coverage=Coverage(passed_over={"Service": "no"}))
    assert [line for line in lines(found) if "Service" in line] == [
        "Nobody keeps current 1 (1 Service)",
        "Kubernetes forbids reading them: 1 Service",
    ]


def test_a_custom_kind_that_the_cluster_has_is_looked_for(storage):
    target = storage_with(storage, k8s.resource("example.com/v1", "Widget", "shop", "old"))
    assert "not among the synced kinds: 1 Widget" in lines(compared(target, coverage=Coverage(other_kinds=["Widget"])))


def test_a_new_id_comes_with_its_cause(kube_cmdb):
    target, pod = target_for(kube_cmdb), k8s.pod("shop", "web-0", "node-a")
    assert write_all(target, NODE, SHOP, pod) == {}
    moved = pod | {"status": pod["status"] | {"podIP": "198.51.100.6"}}
    assert lines(compared(target, NODE, SHOP, moved))[2:4] == [
        "Get a new id 1 (1 Pod)",
        "1 Pod, since the target cannot change in place: ip",
    ]


def test_one_more_container_is_one_difference(storage):
    pod = k8s.pod("shop", "web-0", "node-a")
    sidecar = {"name": "agent", "image": "agent:1"}
    wider = pod | {"spec": pod["spec"] | {"containers": [sidecar, *pod["spec"]["containers"]]}}
    [row] = compared(storage_with(storage, pod), wider).differences
    assert row["fields"] == [{"path": "spec.containers[0]", "source": sidecar}]
