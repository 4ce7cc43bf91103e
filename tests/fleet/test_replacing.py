"""Deleting a record in order to make it again is a deletion too."""

import json

import pytest

from bcs_sync.api.target import Record
from bcs_sync.model.objects import Coverage, Replacing
from bcs_sync.settings import Guard
from tests.support import kubernetes as k8s
from tests.support.waiting import becomes, eventually
from tests.systems.cmdb.test_kube_edges import dropping
from tests.systems.kubernetes.test_kubernetes import ID, add_cluster  # noqa: F401
from workers.reconcile.plan import Desired, Listing
from workers.reconcile.repairs import LedgerFacts, decide_repairs

SHOP, PODS = "Namespace//shop", [f"Pod/shop/{number}" for number in range(20)]


def repairs_for(changed, *, approved=(), unreadable=(), guard=None, **facts):
    listing, desired = Listing(), Desired(untouchable=set(unreadable))
    for address in (SHOP, *PODS):
        listing.add(Record(address, {}, "old", needs=(SHOP,) if address in PODS else (), identity="old"))
        desired.digests[address] = desired.identities[address] = "new" if address in changed else "old"
    return decide_repairs(
        desired, listing, LedgerFacts(**facts), coverage=Coverage(), guard=guard or Guard(), approved=set(approved)
    )


def test_a_few_replacements_pass_the_guard():
    repairs = repairs_for(PODS[:3])
    assert (repairs.replace, repairs.held_replacements) == (set(PODS[:3]), set())


def test_many_replacements_are_held_and_not_marked():
    repairs = repairs_for(PODS)
    assert (repairs.replace, repairs.held_replacements, repairs.mark) == (set(), set(PODS), set())


def test_one_parent_is_held_for_the_records_that_would_go_with_it():
    assert repairs_for([SHOP]).held_replacements == {SHOP, *PODS}


def test_a_parent_is_held_for_one_record_that_could_not_be_made_again():
    assert SHOP in repairs_for([SHOP], unreadable=PODS[:1], guard=Guard(max_count=100)).held_replacements


def test_approval_permits_what_was_held():
    repairs = repairs_for([SHOP], held_replacements={SHOP, *PODS}, approved=[SHOP, *PODS])
    assert (repairs.replace, repairs.held_replacements, repairs.delete) == ({SHOP}, set(), set())


def test_changes_that_were_seen_live_are_not_held():
    assert repairs_for(PODS, permits=dict.fromkeys(PODS, Replacing.ITSELF)).held_replacements == set()


def test_a_record_that_was_replaced_since_the_listing_is_not_counted():
    assert repairs_for(PODS, written=dict.fromkeys(PODS, "new")).held_replacements == set()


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
    assert "deletion of 3 Pod records is held: 3 of 3 would go" in fleet.problems()
    assert ids(fleet, shop) == before
    fleet.run("reconcile", "--allow-deletes")
    eventually(lambda: len(ids(fleet, shop) - before) == 3)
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
