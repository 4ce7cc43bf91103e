"""Each reason for which an object of a real API server is not in a target."""

import json

import pytest

from tests.support import kubernetes as k8s
from tests.support.kube_fleet import add_cluster
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def shop(api):
    return api.namespace()


@pytest.fixture(scope="module")
def fleet(module_fleet, api, shop):
    on_stray = k8s.pod(shop, "on-stray", "stray")
    on_stray["status"]["hostIP"] = "192.0.2.99"
    for value in (
        k8s.pod(shop, "new", "") | {"status": {"phase": "Pending"}},
        k8s.node("stray", "192.0.2.99"),
        on_stray,
        k8s.resource("v1", "ConfigMap", shop, "app") | {"data": {"password": "hunter2"}},
        k8s.resource("v1", "ConfigMap", shop, "job", labels={"tier": "batch"}),
        k8s.resource("v1", "ConfigMap", shop, "tmp-1"),
    ):
        api.create(value)
    add_cluster(
        module_fleet,
        api.kubeconfig(module_fleet.folder / "prod.yaml"),
        extra_kinds=["ConfigMap"],
        exclude_names=["tmp-*"],
        label_selectors={"ConfigMap": "tier!=batch"},
        masks=[{"kind": "ConfigMap", "path": "data.password"}],
    )
    module_fleet.start_roles()
    eventually(lambda: "on-stray" in module_fleet.run("failed", expect=None).stdout)
    return module_fleet


def story(fleet, key):
    [found] = json.loads(fleet.run("explain", key, "--json", expect=None).stdout)
    return found


def why(fleet, key, target):
    found = story(fleet, key)
    [row] = (each for each in (*found["targets"], *found["other_targets"]) if each["target"] == target)
    return f"{row['reason']}: {row['verdict']}"


def test_a_pending_pod(fleet, shop):
    assert why(fleet, f"Pod/{shop}/new", "cmdb").startswith("not wanted: in sync, with no record, since it is Pending")


@pytest.mark.parametrize("key", ["Node/stray", "Pod/{}/on-stray"])
def test_a_node_without_a_host_and_its_pod(fleet, shop, key):
    said = why(fleet, key.format(shop), "cmdb")
    assert said.startswith("failing:")
    assert "has no host with the address 192.0.2.99" in said


@pytest.mark.parametrize(
    ("name", "rule"), [("job", "'tier!=batch' in `label_selectors`"), ("tmp-1", "`exclude_names`")]
)
def test_a_filtered_object_has_its_rule(fleet, shop, name, rule):
    said = why(fleet, f"ConfigMap/{shop}/{name}", "storage")
    assert said.startswith("filtered:")
    assert rule in said


def test_a_kind_that_a_target_does_not_take(fleet, shop):
    assert why(fleet, f"ConfigMap/{shop}/app", "cmdb") == "not taken: not synced, since it takes no ConfigMap"


def test_a_masked_field(fleet, shop):
    assert story(fleet, f"ConfigMap/{shop}/app")["masked"] == ["data.password"]
