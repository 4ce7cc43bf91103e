"""A source's log in the ledger."""

import pytest

from bcs_sync.ledger.base import Fenced
from bcs_sync.ledger.log import DROPPED, LogLedger
from bcs_sync.ledger.reading import read_counts
from bcs_sync.model.findings import Finding


def entries(count, content=b"{}"):
    return [(f"Event/n/e{number}@1", content) for number in range(count)]


def send_all(log):
    log.acquire()
    sent = []
    while taken := log.take(500):
        log.settle(list(taken), {}, {})
        sent += taken
    log.release()
    return sent


@pytest.fixture
def log(ledger):
    return LogLedger(ledger.settings.redis_servers, "C", "storage")


def test_an_entry_that_was_sent_is_not_queued_again(log):
    assert log.append(entries(1), has_caught_up=True).needs_task
    send_all(log)
    log.append(entries(2), has_caught_up=True)
    assert send_all(log) == ["Event/n/e1@1"]


def test_a_storm_is_cut_at_the_bound_and_counted(ledger, log):
    assert log.append(entries(5003), has_caught_up=True).room == 0
    [counts] = read_counts(ledger.view._servers, [(ledger.view._cluster, "storage")]).values()
    assert (ledger.view.target("storage").log.pending, counts[DROPPED]) == (5000, 3)


def test_large_entries_are_bounded_by_their_bytes(ledger, log):
    log.append(entries(10, b"x" * 2**20), has_caught_up=True)
    assert ledger.view.target("storage").log.pending == 8


def test_what_was_dropped_is_asked_for_again_once_there_is_room(log):
    storm = entries(10, b"x" * 2**20)
    assert not log.append(storm, has_caught_up=True).again
    send_all(log)
    assert log.append([], has_caught_up=True).again
    log.append(storm, has_caught_up=True)
    assert send_all(log) == [key for key, _ in storm[8:]]


def test_an_entry_of_a_worker_that_died_is_taken_by_the_next(ledger, log):
    log.append(entries(1), has_caught_up=True)
    log.acquire()
    log.take(1)
    ledger.lapse("storage:log-lease")
    assert send_all(LogLedger(ledger.settings.redis_servers, "C", "storage")) == ["Event/n/e0@1"]


def test_a_refused_entry_waits_and_holds_up_no_other(ledger, log):
    log.append(entries(2), has_caught_up=True)
    log.acquire()
    log.settle([], {"Event/n/e0@1": "refused"}, {})
    assert list(log.take(1)) == ["Event/n/e1@1"]
    state = ledger.view.target("storage").log
    assert (state.pending, state.failing, state.error) == (2, 1, Finding("at", place="Event/n/e0@1", finding="refused"))


def test_nothing_is_sent_to_a_paused_target(ledger, log):
    ledger.redis.hset("bcs:{C}:storage:state", "paused", 1)
    assert not log.append(entries(1), has_caught_up=True).needs_task
    with pytest.raises(Fenced, match="paused"):
        log.acquire()


def test_a_watcher_without_events_frees_the_log(ledger, log):
    log.append(entries(1), has_caught_up=True)
    assert ledger.redis.keys("*:storage:log*")
    ledger.watcher.lead()
    assert not [each for each in ledger.redis.keys("*:storage:log*") if ledger.redis.ttl(each) == -1]
