"""The entries of holds and releases, from a ledger on a real Redis."""

import pytest

from bcs_sync.audit import holds, queue, recorder
from bcs_sync.audit.entries import Query
from tests.support.history import audit_log
from tests.support.ledger import A, B, Ledger
from tests.support.waiting import eventually

NOTES = "bcs:{C}:storage:hold-notes"


@pytest.fixture
def ledger(redis, tmp_path):
    ledger = Ledger(redis.url, state_dir=tmp_path / "state")
    ledger.watcher.publish([(A, b"1"), (B, b"1")])
    ledger.planner().record_listing({A: "digest", B: "digest"})
    return ledger


def plan(ledger):
    with holds.auditing_holds(ledger.settings.redis_servers, "C", "storage"):
        pass


def store(ledger):
    recorder.deliver(ledger.settings.redis_servers, ledger.settings.database)


def shown(ledger):
    entries = audit_log(ledger.settings, Query()).entries
    return [(each["action"], each["details"]["names"], each["details"].get("ended")) for each in entries]


def next_millisecond(ledger):
    now = ledger.view.source().now
    eventually(lambda: ledger.view.source().now > now + 1)


def test_a_burst_that_grows_between_plans_has_one_entry(ledger):
    for key in (A, B):
        store(ledger)
        ledger.watcher.hold({key: f"it shrank to {key}"})
        plan(ledger)
        next_millisecond(ledger)
    assert shown(ledger) == [("hold", [A, B], None)]
    store(ledger)
    [entry] = audit_log(ledger.settings, Query(action="hold")).entries
    assert entry["findings"]["details"]["summary"]["values"] == {"count": 2, "causes": [f"it shrank to {B}"]}


def test_a_hold_that_ends_before_any_plan_has_both_entries(ledger):
    ledger.watcher.hold({A: "it shrank", B: "it shrank"})
    next_millisecond(ledger)
    ledger.watcher.publish([(B, b"1")])
    plan(ledger)
    assert shown(ledger) == [("hold", [A, B], None), ("release", [B], "returned")]


def test_a_pause_ends_a_burst_and_frees_its_notes(ledger, monkeypatch):
    monkeypatch.setattr(holds, "_PAUSE_MS", 0)
    for key in (A, B):
        ledger.watcher.hold({key: "it shrank"})
        next_millisecond(ledger)
    assert ledger.redis.hlen(NOTES) == 2
    plan(ledger)
    assert shown(ledger) == [("hold", [A], None), ("hold", [B], None)]
    assert not ledger.redis.exists(NOTES)


def test_an_earlier_version_that_the_recorder_kept_replaces_no_later_one(ledger):
    ledger.watcher.hold({A: "it shrank"})
    plan(ledger)
    kept = queue.waiting(servers := ledger.settings.redis_servers)
    ledger.watcher.hold({B: "it shrank"})
    plan(ledger)
    queue.put_back(servers, kept)
    assert shown(ledger) == [("hold", [A, B], None)]
