"""What an approval deletes, and what an operator is told of the writes. Each test leaves the fleet healthy."""

import json
import re

import pytest

from tests.support.fleet import ledger_of
from tests.support.targets import storage_refusal
from tests.support.waiting import becomes, eventually

REVIEWED = [f"secret/shop/old-{number:02}" for number in range(16)]
LATER = [f"secret/shop/new-{number}" for number in range(4)]


@pytest.fixture(scope="module")
def running(module_fleet):
    mesos = module_fleet.add_cluster(targets=["storage"])
    mesos.launch("shop", "web", 2)
    module_fleet.start_roles()
    module_fleet.settle()
    return mesos


@pytest.fixture
def mesos(running):
    """It holds the deletion of `REVIEWED`."""
    add_surplus(running, REVIEWED)
    assert reconcile(running)["held"] == {"secret": 16}
    yield running
    running.fleet.storage.fault = None
    for address in secrets(running):
        running.fleet.storage.delete(running.id, *address.split("/", 1))
    reconcile(running)


def add_surplus(mesos, addresses):
    for address in addresses:
        mesos.fleet.storage.put(mesos.id, *address.split("/", 1), {})


def secrets(mesos):
    return sorted(f"secret/{place}" for place in mesos.stored("secret"))


def reconcile(mesos, *arguments, expect=0):
    [outcome] = json.loads(mesos.run("reconcile", "--json", *arguments, expect=expect).stdout)
    return outcome


def command_in(text):
    return re.search(r"`bcs-sync (reconcile [^`]*)`", text)[1].split()


def last_approval(mesos):
    [entry] = json.loads(mesos.run("audit", "--action", "approve", "--last", "1", "--json").stdout)
    return entry["details"]


def reasons(outcome):
    return [each["code"] for each in outcome["findings"]["waiting_because"]]


def test_records_that_became_surplus_after_status_are_held_though_they_are_few(mesos):
    command = command_in(mesos.problems())
    add_surplus(mesos, LATER)
    assert "storage: 16 deleted\n" in mesos.fleet.run(*command).stdout
    assert secrets(mesos) == LATER
    assert last_approval(mesos)["deleted"] == REVIEWED
    listed = mesos.run("audit", "--action", "approve", "--last", "1", "--names").stdout.splitlines()
    assert listed[2:] == [f"  deleted {address}" for address in REVIEWED]


def test_records_that_were_held_after_the_diff_stay(mesos):
    shown = mesos.run("diff", expect=1).stdout
    assert shown.count("(held)") == 16
    add_surplus(mesos, LATER)
    assert reconcile(mesos)["held"] == {"secret": 20}
    mesos.fleet.run(*command_in(shown))
    assert secrets(mesos) == LATER


def test_records_that_were_held_while_the_task_waited_stay(mesos):
    arguments = json.dumps({"cluster": mesos.id, "allow_deletes": True, "at_most": 16})
    mesos.fleet.run("-A", "workers", "call", "bcs.reconcile", "--queue=busy", "--kwargs", arguments, program="celery")
    add_surplus(mesos, LATER)
    assert reconcile(mesos)["held"] == {"secret": 20}
    assert ledger_of(mesos.fleet).rpoplpush("busy", "control")
    eventually(lambda: last_approval(mesos).get("at_most") == 16)
    assert secrets(mesos) == LATER


def test_holds_that_were_not_shown_at_the_review_stay(mesos):
    hidden = REVIEWED[:2]
    for address in hidden:
        mesos.fleet.storage.delete(mesos.id, *address.split("/", 1))
    fingerprint = reconcile(mesos)["fingerprint"]
    add_surplus(mesos, hidden)
    assert reconcile(mesos)["held"] == {"secret": 16}
    reconcile(mesos, "--allow-deletes", "--reviewed", fingerprint)
    assert secrets(mesos) == hidden


def test_an_approval_under_a_pause_says_that_all_waits_and_so_does_the_next_reconciliation(mesos):
    mesos.run("pause")
    try:
        outcomes = [reconcile(mesos, "--allow-deletes", expect=1), reconcile(mesos, expect=1)]
    finally:
        mesos.run("resume")
    for outcome in outcomes:
        assert (outcome["written"]["delete"], outcome["waiting"], reasons(outcome)) == (0, 16, ["waits-paused"])
    details = last_approval(mesos)
    assert (details["deleted"], details["waiting"]) == ([], REVIEWED)
    becomes(lambda: secrets(mesos), [])


def test_an_approval_tells_the_deleted_from_the_refused(mesos):
    mesos.fleet.storage.fault = lambda each: each.method == "DELETE" and "old-03" in each.path and storage_refusal()
    outcome = reconcile(mesos, "--allow-deletes", expect=1)
    assert (outcome["written"]["delete"], outcome["unwritten"]) == (15, [REVIEWED[3]])
    assert (reasons(outcome), "error" in outcome) == (["waits-failing"], True)
    details = last_approval(mesos)
    assert (len(details["deleted"]), details["waiting"]) == (15, [REVIEWED[3]])


def test_a_resync_of_a_target_that_is_down_says_so(running):
    running.fleet.storage.stop()
    try:
        [outcome] = json.loads(running.run("resync", "taskgroup", "--json", expect=1).stdout)
    finally:
        running.fleet.storage.start()
    assert (outcome["waiting"], reasons(outcome)) == (2, ["waits-down"])
    running.settle()
