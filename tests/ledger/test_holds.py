"""How holds begin and end in the ledger."""

from unittest.mock import Mock

import pytest

from bcs_sync.api.target import Record, SimpleTarget
from bcs_sync.fleet.resolving import resolve
from bcs_sync.fleet.targets import OpenTarget
from bcs_sync.ledger.planning import PlanReport
from bcs_sync.ledger.syncing import Result
from tests.support.ledger import A, B, Ledger
from tests.support.waiting import eventually
from workers.reconcile import reconciliation
from workers.reconcile.plan import desire


class Listing(SimpleTarget):
    def convert(self, key, content, context):
        return Record(key, content, "1")

    def records(self):
        return [Record(key, None, "1") for key in (A, B)]

    put = delete = probe = Mock()


@pytest.fixture
def ledger(redis, tmp_path):
    ledger = Ledger(redis.url, storage={"urls": ["http://127.0.0.1:1"]}, state_dir=tmp_path)
    for key in (A, B):
        worker = ledger.sending(key)
        worker.settle([Result(key, done=True, digest="1")])
        worker.release()
    return ledger


def let_time_pass(ledger):
    now = ledger.view.source().now
    eventually(lambda: ledger.view.source().now > now)


def test_a_hold_shows_before_any_plan_with_its_newest_cause(ledger):
    ledger.watcher.hold({B: "first"})
    let_time_pass(ledger)
    ledger.watcher.hold({A: "second"})
    state = ledger.view.target("storage")
    assert (state.held, state.held_because) == ({"secret": 2}, {"secret": "second"})


def test_hearing_again_that_a_held_object_is_gone_deletes_nothing(ledger):
    ledger.watcher.hold({A: "it shrank"})
    ledger.watcher.publish([(A, None), (B, None)])
    assert (ledger.watcher.missing(), ledger.planner().members("tombstones")) == ({A}, {B})


def test_an_object_that_returns_ends_only_its_own_hold(ledger):
    ledger.watcher.hold({A: "it shrank", B: "it shrank"})
    ledger.watcher.publish([(A, b"1")])
    assert ledger.view.holds("storage").keys() == {B}


def test_a_plan_ends_no_hold_that_began_after_it_read_the_object(ledger):
    planner = ledger.planner()
    ledger.watcher.hold({A: "it shrank"})
    planner.end_holds({A: "returned"})
    assert ledger.view.holds("storage").keys() == {A}


def test_an_object_that_was_never_sent_leaves_no_hold(ledger):
    ledger.watcher.publish([("secret/n/new", b"1")])
    ledger.watcher.hold({"secret/n/new": "it shrank"})
    assert (ledger.view.holds("storage"), ledger.view.target("storage").pending) == ({}, 0)


@pytest.mark.parametrize("is_settled", [False, True])
def test_a_hold_stays_shown_if_its_record_was_sent_after_the_listing(ledger, is_settled):
    worker, planner = ledger.sending(A, b"2"), ledger.planner()
    ledger.watcher.hold({A: "it shrank", B: "it shrank"})
    if is_settled:
        worker.settle([Result(A, done=True, digest="2")])
    planner.set_dormant([A, B], is_dormant=True)
    assert ledger.view.holds("storage").keys() == {A}


def test_derived_records_wait_until_a_plan_has_seen_a_new_hold(ledger):
    worker = ledger.worker()
    ledger.watcher.hold({A: "it shrank"})
    assert not worker.take(1).is_planned
    let_time_pass(ledger)
    ledger.planner().finish(PlanReport())
    assert worker.take(1).is_planned


@pytest.mark.parametrize("decision", ["set_tombstone", "permit_replacing"])
def test_a_plan_does_not_approve_a_hold_that_began_while_it_ran(ledger, decision):
    planner = ledger.planner()
    let_time_pass(ledger)
    ledger.watcher.hold({A: "it shrank"})
    getattr(planner, decision)([A, B])
    assert ledger.view.holds("storage").keys() == {A}
    assert {*planner.members("tombstones"), *planner.permits()} == {B}


def test_a_plan_does_not_take_an_object_for_surplus_that_returns_while_it_compares(ledger, monkeypatch):
    def desire_and_return(*arguments):
        desired = desire(*arguments)
        ledger.watcher.publish([(A, b"1")])
        return desired

    ledger.watcher.hold({A: "it shrank"})
    monkeypatch.setattr(reconciliation, "desire", desire_and_return)
    target = OpenTarget(resolve(ledger.settings).installation, ledger.settings.clusters[0], "storage", Listing())
    outcome = reconciliation.Reconciliation(target, planner := ledger.planner(), Mock(), approved=set()).run()
    assert (outcome["delete"], planner.members("tombstones"), ledger.view.holds("storage")) == (0, set(), {})
