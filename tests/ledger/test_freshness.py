"""Staleness and delays, in the ledger's scripts on a real Redis."""

from math import inf

import pytest

from bcs_sync.ledger.deciding import Controls
from bcs_sync.ledger.pacing import read_delays
from bcs_sync.ledger.planning import PlanLedger, PlanReport
from bcs_sync.ledger.publishing import repeat_heartbeats
from bcs_sync.ledger.syncing import Failure, Result
from bcs_sync.model.holds import Hold
from bcs_sync.model.objects import Coverage
from tests.support.ledger import A, B
from tests.support.waiting import eventually

FAILURE = Failure("refused", attempts=1, since=1)
WRITTEN = Result(A, done=True, digest="d")


def tick(ledger):
    """Returns a time of Redis that is later than all before, and earlier than all after."""
    began = ledger.view.source().now
    eventually(lambda: ledger.view.source().now > began + 1)
    return began + 1


def fresh_at(ledger, **heartbeat):
    """The second heartbeat shows that a first has not merely noted the end of a gap."""
    for _ in range(2):
        ledger.watcher.heartbeat(**heartbeat)
    return int(ledger.redis.hget("bcs:{C}:storage:state", "fresh_at"))


def is_caught_up(ledger, **heartbeat):
    return tick(ledger) < fresh_at(ledger, **heartbeat)


def finish(ledger, *results):
    worker = ledger.worker()
    worker.begin_writes([item.key for item in worker.take(10).items])
    worker.settle(results)
    worker.release()


def backdate(ledger, key, seconds):
    ledger.redis.zincrby("bcs:{C}:storage:pending:0", -1000 * seconds, key)


def counted(ledger):
    return read_delays(ledger.settings.redis_servers, "storage").counts


@pytest.fixture
def ledger(ledger):
    assert is_caught_up(ledger)
    tick(ledger)
    return ledger


def test_staleness_grows_by_itself_without_a_watcher(ledger):
    eventually(lambda: ledger.view.target("storage").staleness > 0.05)


def test_staleness_is_unknown_until_a_watcher_has_led(ledger):
    ledger.redis.flushdb()
    assert ledger.view.target("storage").staleness is None
    ledger.watcher.lead()
    assert ledger.view.target("storage").staleness < 5


def test_a_busy_target_is_as_fresh_as_its_oldest_waiting_change(ledger):
    worker = ledger.sending(A)
    between = tick(ledger)
    ledger.watcher.publish([(B, b"1")])
    after = tick(ledger)
    assert fresh_at(ledger) < between
    worker.settle([WRITTEN])
    assert between < fresh_at(ledger) < after


@pytest.mark.parametrize(
    "result",
    [
        Result(A, failure=FAILURE, delay=60),
        Result(A, failure=FAILURE, delay=60, park=True),
        Result(A, delay=60),
        Result(A, done=True, failure=Failure("broken", 1, 1, unreadable=True)),
    ],
    ids=["retried", "parked", "postponed", "unreadable"],
)
def test_a_change_that_is_put_off_keeps_the_target_stale_until_it_is_written(ledger, result):
    ledger.watcher.publish([(A, b"1")])
    published = tick(ledger)
    finish(ledger, result)
    ledger.watcher.publish([(B, b"1")])
    finish(ledger, Result(B, done=True, digest="d"))
    assert fresh_at(ledger) < published
    ledger.watcher.publish([(A, b"2")])
    assert fresh_at(ledger) < published
    finish(ledger, WRITTEN)
    assert is_caught_up(ledger)


def test_a_failing_key_that_an_earlier_release_settles_is_forgotten(ledger):
    ledger.sending(A).settle([Result(A, failure=FAILURE, delay=60, park=True)])
    assert not is_caught_up(ledger)
    ledger.redis.delete("bcs:{C}:storage:parked:0", "bcs:{C}:storage:failed")
    assert is_caught_up(ledger)


def test_a_held_replacement_keeps_the_target_stale(ledger):
    planner = ledger.planner()
    planner.hold({A: Hold("it would be replaced", replaces=True)})
    assert not is_caught_up(ledger)
    planner.end_holds({A: "needless"})
    assert is_caught_up(ledger)


def test_a_paused_target_grows_stale_with_nothing_to_write(ledger):
    controls = Controls(ledger.settings.redis_servers, "C", "storage")
    controls.pause()
    assert not is_caught_up(ledger)
    controls.resume()
    assert is_caught_up(ledger)


def test_a_target_that_is_down_grows_stale(ledger):
    ledger.worker().set_down("no answer")
    assert not is_caught_up(ledger)


def test_only_an_unread_kind_that_the_target_takes_makes_it_stale(ledger):
    assert is_caught_up(ledger, unfollowed={"service"})
    assert not is_caught_up(ledger, unfollowed={"secret"})


def test_after_a_gap_the_target_is_stale_until_what_the_gap_hid_is_written(ledger):
    lost = tick(ledger)
    ledger.watcher.lead()
    ledger.watcher.publish([(A, b"changed in the gap")])
    ledger.watcher.finish_snapshot(Coverage(), began=2, replan=False)
    ledger.planner().finish(PlanReport())
    assert fresh_at(ledger) < lost
    finish(ledger, WRITTEN)
    assert is_caught_up(ledger)


def test_a_lost_source_makes_the_target_stale(ledger):
    ledger.watcher.lose_source("gone")
    assert not is_caught_up(ledger)


def test_a_delay_runs_from_the_oldest_merged_change_through_every_retry(ledger):
    ledger.watcher.publish([(A, b"1")])
    backdate(ledger, A, 100)
    finish(ledger, Result(A, failure=FAILURE, delay=60, park=True))
    assert counted(ledger)[inf] == 0
    ledger.watcher.publish([(A, b"2")])
    finish(ledger, WRITTEN)
    counts, seconds = read_delays(ledger.settings.redis_servers, "storage")
    assert (counts[60], counts[300], counts[inf]) == (0, 1, 1)
    assert 100 <= seconds < 300


def test_a_change_that_needs_no_write_has_no_delay(ledger):
    ledger.watcher.publish([(A, b"1")])
    worker = ledger.worker()
    worker.take(10)
    worker.settle([Result(A, done=True)])
    worker.release()
    assert counted(ledger)[inf] == 0


def test_a_resync_has_no_delay_but_the_next_change_has(ledger):
    ledger.watcher.publish([(A, b"1")])
    finish(ledger, WRITTEN)
    Controls(ledger.settings.redis_servers, "C", "storage").mark([A], rewrite=True)
    finish(ledger, WRITTEN)
    assert counted(ledger)[inf] == 1
    ledger.watcher.publish([(A, None)])
    finish(ledger, Result(A, done=True))
    assert counted(ledger)[inf] == 2


def test_the_histogram_does_not_fall_when_a_cluster_leaves(ledger):
    ledger.watcher.publish([(A, b"1")])
    finish(ledger, WRITTEN)
    ledger.view.erase()
    assert counted(ledger)[inf] == 1


def test_a_repeated_heartbeat_keeps_an_idle_target_fresh(ledger):
    ledger.watcher.heartbeat()
    before = tick(ledger)
    assert repeat_heartbeats([ledger.watcher]) == [True]
    assert int(ledger.redis.hget("bcs:{C}:storage:state", "fresh_at")) > before


NEWS = {
    "a marked key": lambda ledger: ledger.redis.zadd("bcs:{C}:storage:pending:0", {A: 1}),
    "a wanted plan": lambda ledger: PlanLedger(ledger.settings.redis_servers, "C", "storage").want_plan(),
    "a wanted snapshot": lambda ledger: ledger.view.request_snapshot(),
    "a pause": lambda ledger: Controls(ledger.settings.redis_servers, "C", "storage").pause(),
    "a later heartbeat": lambda ledger: ledger.watcher.heartbeat(unfollowed=ledger.watcher.kinds),
    "a lease that was given up": lambda ledger: ledger.watcher.resign(),
    "an emptied Redis": lambda ledger: ledger.redis.flushall(),
}


@pytest.mark.parametrize("news", NEWS)
def test_a_heartbeat_is_not_repeated_after(ledger, news):
    ledger.watcher.heartbeat()
    assert repeat_heartbeats([ledger.watcher]) == [True]
    repeat = ledger.watcher.repeat
    NEWS[news](ledger)
    ledger.watcher.repeat, seen_at = repeat, ledger.redis.hget("bcs:{C}:meta", "seen_at")
    tick(ledger)
    assert repeat_heartbeats([ledger.watcher]) == [False]
    assert ledger.redis.hget("bcs:{C}:meta", "seen_at") == seen_at
