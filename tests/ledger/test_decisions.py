"""Pauses, holds and the identity, between a real Redis and a real database."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from bcs_sync.database import memories
from bcs_sync.database.memory import ClusterMemory
from bcs_sync.database.spec import LOCKED, DatabaseUnavailable
from bcs_sync.fleet.memory_store import ClusterMemoryStore
from bcs_sync.ledger.base import Fenced
from bcs_sync.ledger.deciding import Controls, DecisionLedger
from bcs_sync.local.servers import free_port
from bcs_sync.model.guard import OtherCluster
from tests.support.ledger import A, B, Ledger


@pytest.fixture
def ledger(redis, tmp_path):
    return Ledger(redis.url, state_dir=tmp_path / "state")


def store(ledger, database=None):
    return ClusterMemoryStore(ledger.settings.redis_servers, database or ledger.settings.database)


def keep(ledger):
    store(ledger).exchange(["C"])


def controls(ledger):
    return Controls(ledger.settings.redis_servers, "C", "storage")


def lose_redis_and_watcher(ledger):
    ledger.redis.flushall()
    ledger.watcher = ledger.new_watcher()
    assert ledger.watcher.lead()


def test_a_pause_comes_back_with_its_time(ledger):
    controls(ledger).pause()
    since = ledger.view.target("storage").paused_at
    keep(ledger)
    lose_redis_and_watcher(ledger)
    keep(ledger)
    assert ledger.view.target("storage").paused_at == since is not None


def recall_at_once(ledger, *, unreadable=()):
    """As the plans of a first sync do. Each cluster has a pause to keep. Gives the store and those that raised."""
    shared, clusters = store(ledger), [f"C{number}" for number in range(16)]
    for each in clusters:
        Controls(ledger.settings.redis_servers, each, "storage").pause()
    for each in unreadable:
        ledger.redis.hset(f"bcs:{{{each}}}:meta", "format", 99)
    with ThreadPoolExecutor(len(clusters)) as threads:
        calls = {each: threads.submit(shared.recall, [each]) for each in clusters}
    return shared, [each for each, call in calls.items() if call.exception()]


def test_the_plans_of_one_process_do_not_lock_each_other_out_of_the_database(ledger, monkeypatch):
    def slow_insert(*arguments, insert=memories.insert, **options):
        time.sleep(0.14)  # as on a busy machine: sixteen take longer than one may wait
        insert(*arguments, **options)

    monkeypatch.setattr(memories, "insert", slow_insert)
    shared, raised = recall_at_once(ledger)
    assert (shared.error, raised, len(memories.load(ledger.settings.database)[1])) == ("", [], 16)


def test_of_plans_that_come_together_only_the_one_with_an_unreadable_ledger_fails(ledger):
    _, raised = recall_at_once(ledger, unreadable=["C9"])
    assert (raised, len(memories.load(ledger.settings.database)[1])) == (["C9"], 15)


def test_of_plans_that_come_together_only_one_waits_for_a_locked_database(ledger, monkeypatch):
    def locked(*_):
        tries.append(time.sleep(0.05))
        raise DatabaseUnavailable(LOCKED)

    tries = []
    monkeypatch.setattr(memories, "save", locked)
    assert (recall_at_once(ledger)[0].error, len(tries)) == (LOCKED, 1)


def test_a_pause_that_was_ended_stays_ended(ledger):
    for step in (controls(ledger).pause, controls(ledger).resume, ledger.redis.flushall):
        step()
        keep(ledger)
    assert not ledger.view.target("storage").paused_at


def test_a_resume_since_the_loss_beats_the_kept_pause(ledger):
    controls(ledger).pause()
    keep(ledger)
    lose_redis_and_watcher(ledger)
    controls(ledger).resume()
    keep(ledger)
    assert not ledger.view.target("storage").paused_at


def test_a_hold_that_no_plan_has_seen_comes_back_unless_its_object_did(ledger):
    ledger.watcher.publish([(A, b"1"), (B, b"1")])
    ledger.planner().record_listing({A: "digest", B: "digest"})
    ledger.watcher.hold({A: "it shrank", B: "it shrank"})
    before = ledger.view.holds("storage")
    keep(ledger)
    lose_redis_and_watcher(ledger)
    ledger.watcher.publish([(B, b"1")])
    keep(ledger)
    assert ledger.view.holds("storage") == {A: before[A]}


@pytest.mark.parametrize("snapshot_comes_first", [False, True])
def test_a_hold_comes_back_to_a_ledger_from_before_it(ledger, snapshot_comes_first):
    ledger.watcher.publish([(A, b"1")])
    ledger.planner().record_listing({A: "digest"})
    keep(ledger)
    backup = {name: ledger.redis.dump(name) for name in ledger.redis.keys("bcs:{C}:*") if b"watcher" not in name}
    ledger.watcher.hold({A: "it shrank"})
    keep(ledger)
    ledger.redis.flushall()
    for name, value in backup.items():
        ledger.redis.restore(name, 0, value)
    ledger.redis.hset("bcs:{C}:meta", "server", "another")
    assert ledger.watcher.lead()
    steps = [lambda: keep(ledger), lambda: ledger.watcher.publish([(A, None)])]
    for step in reversed(steps) if snapshot_comes_first else steps:
        step()
    assert (ledger.watcher.missing(), ledger.redis.exists("bcs:{C}:storage:tombstones")) == ({A}, 0)


def test_an_emptied_ledger_drops_what_it_took_from_a_stranger(ledger):
    ledger.watcher.identify("ours")
    keep(ledger)
    lose_redis_and_watcher(ledger)
    ledger.watcher.identify("stranger")
    ledger.watcher.publish([(A, b"1")])
    keep(ledger)
    assert (ledger.view.source().objects, ledger.view.source().identity) == (0, "ours")
    with pytest.raises(Fenced):
        ledger.watcher.publish([(B, b"1")])
    assert ledger.watcher.lead()
    with pytest.raises(OtherCluster, match="bcs-sync trust C"):
        ledger.watcher.identify("stranger")


def test_a_watcher_remembers_the_identity_without_a_database(ledger):
    ledger.watcher.identify("ours")
    ledger.redis.flushall()
    assert ledger.watcher.lead()
    with pytest.raises(OtherCluster):
        ledger.watcher.identify("stranger")


def test_a_standby_does_not_count_a_stranger_as_a_source_that_it_can_read(ledger):
    ledger.watcher.identify("ours")
    standby = ledger.new_watcher()
    assert not standby.lead()
    assert (standby.trusts("ours"), standby.trusts("stranger")) == (True, False)


def test_a_trusted_identity_is_not_taken_back_by_the_older_copy(ledger):
    ledger.watcher.identify("ours")
    keep(ledger)
    with pytest.raises(OtherCluster):
        ledger.watcher.identify("rebuilt")
    assert DecisionLedger(ledger.settings.redis_servers, "C").trust() == "rebuilt"
    keep(ledger)
    assert store(ledger).decisions_of("C").identity == "rebuilt"


def test_an_unreachable_database_puts_only_an_emptied_ledger_in_doubt(ledger):
    away = replace(ledger.settings.database, url=f"postgresql://127.0.0.1:{free_port()}/bcs")
    keep(ledger)
    assert store(ledger, away).recall_decisions("C")
    lose_redis_and_watcher(ledger)
    assert not store(ledger, away).recall_decisions("C")


def test_a_damaged_default_file_puts_an_emptied_ledger_in_doubt(ledger):
    ledger.watcher.identify("ours")
    keep(ledger)
    ledger.settings.database.file.write_bytes(b"damaged" * 1000)
    lose_redis_and_watcher(ledger)
    assert not store(ledger).recall_decisions("C")


def test_a_deleted_file_leaves_no_doubt(ledger):
    ledger.watcher.identify("ours")
    keep(ledger)
    ledger.settings.database.file.unlink()
    lose_redis_and_watcher(ledger)
    assert store(ledger).recall_decisions("C")


def test_a_resume_is_not_undone_by_a_redis_that_was_restored_from_before_it(ledger):
    controls(ledger).pause()
    keep(ledger)
    dump = {name: ledger.redis.dump(name) for name in ledger.redis.scan_iter()}
    controls(ledger).resume()
    keep(ledger)
    for name, value in dump.items():
        ledger.redis.restore(name, 0, value, replace=True)
    assert ledger.view.target("storage").paused_at
    keep(ledger)
    assert not ledger.view.target("storage").paused_at


@pytest.mark.parametrize("first", ["the watcher", "the database"])
def test_a_resume_is_not_undone_by_a_watcher_that_had_not_heard_of_it(ledger, first):
    controls(ledger).pause()
    ledger.watcher.heartbeat()
    controls(ledger).resume()
    keep(ledger)
    ledger.redis.flushall()
    if first == "the database":
        keep(ledger)
    assert ledger.watcher.lead()
    keep(ledger)
    assert not ledger.view.target("storage").paused_at


def test_a_trust_is_not_undone_by_a_watcher_that_had_not_heard_of_it(ledger):
    ledger.watcher.identify("ours")
    with pytest.raises(OtherCluster):
        ledger.watcher.identify("rebuilt")
    DecisionLedger(ledger.settings.redis_servers, "C").trust()
    keep(ledger)
    ledger.redis.flushall()
    keep(ledger)
    assert ledger.watcher.lead()
    keep(ledger)
    assert ledger.view.source().identity == "rebuilt"


def test_a_host_without_the_file_does_not_make_an_emptied_ledger_pass_for_whole(ledger, tmp_path):
    controls(ledger).pause()
    keep(ledger)
    lose_redis_and_watcher(ledger)
    store(ledger, replace(ledger.settings.database, state_dir=tmp_path / "elsewhere")).exchange(["C"])
    keep(ledger)
    assert ledger.view.target("storage").paused_at


def test_an_older_copy_does_not_replace_a_newer_one(database):
    newer = ClusterMemory(identity="new", read_at=1_798_000_000_002)
    memories.save(database.database, {"C": newer})
    memories.save(database.database, {"C": ClusterMemory(identity="old", read_at=newer.read_at - 1)})
    assert memories.load(database.database)[1] == {"C": newer}
