"""Deleting a record in order to make it again is a deletion too."""

import json

import pytest

from tests.support import kubernetes as k8s
from tests.support.kube_fleet import add_cluster
from tests.support.kube_target import dropping
from tests.support.waiting import becomes


@pytest.fixture
def shop(fleet, api):
    fleet.settings["guard"] = {"max_count": 2, "max_percent": 0}
    add_cluster(fleet, api.kubeconfig(fleet.folder / "prod.yaml"), targets=["cmdb"])
    name = api.namespace()
    for each in (pods := [k8s.pod(name, f"web-{number}", "node-a") for number in range(3)]):
        api.create(each)
    yield name
    for each in pods:
        api.delete(each)


def ids(fleet, shop):
    return {each["id"] for each in fleet.cmdb.records("pod", shop).values()}


@pytest.mark.parametrize("change", ["business", "recorded fields"])
def test_settings_that_would_remake_pods_show_in_diff_and_wait_for_approval(fleet, shop, change):
    fleet.start_roles()
    fleet.settle()
    fleet.stop()
    before = ids(fleet, shop)
    if change == "business":
        fleet.settings["clusters"][0]["businesses"] = [{"biz_id": 4, "namespaces": [shop]}]
    else:
        fleet.settings["cmdb"]["record_arguments"] = True
    rows = json.loads(fleet.run("diff", "--json", expect=1).stdout)
    assert [row.get("replaces") for row in rows if row["kind"] == "Pod"] == [True] * 3

    fleet.start_roles()
    fleet.settle()
    [held] = fleet.found("deletions-held", kind="Pod", count=3)
    assert "3 of 3 would go" in str(held.values["reason"])
    assert ids(fleet, shop) == before
    [outcome] = json.loads(fleet.run("reconcile", "--allow-deletes", "--json").stdout)
    assert (outcome["written"]["update"], len(ids(fleet, shop) - before)) == (len(rows), 3)
    fleet.settle()
    fleet.run("diff")


def test_pods_that_change_under_a_running_fleet_are_remade_without_approval(fleet, api, shop):
    fleet.start_roles()
    fleet.settle()
    for number in range(3):
        api.patch(k8s.pod(shop, f"web-{number}", ""), {"metadata": {"labels": {"tier": "b"}}})
    becomes(lambda: [each.get("labels") for each in fleet.cmdb.records("pod", shop).values()], [{"tier": "b"}] * 3)


def test_a_pod_that_cmdb_alters_is_written_once_and_shown(fleet, shop):
    dropping(fleet.cmdb, "ports")
    fleet.start_roles()
    fleet.settle()
    writes = fleet.cmdb.writes()
    for _ in range(2):
        assert "in sync" in fleet.run("reconcile").stdout
        fleet.settle()
    assert fleet.cmdb.writes() == writes
    assert f"Pod/{shop}/web-0: CMDB took the record, but dropped or changed containers.ports" in fleet.problems()
