"""The pure decisions of a sync."""

import pytest

from bcs_sync.api.target import Record
from bcs_sync.ledger.syncing import Item
from tests.unit.workers.test_plan import A, B, convert
from workers.sync.decide import Decision, decide, retry_later


def item(content=None, *, tombstone=False, written="old", candidates=None, failure=None):
    return Item(A, content, tombstone, written, None, failure, candidates=candidates or {})


@pytest.mark.parametrize(
    ("taken", "decision"),
    [
        (item(b"new"), Decision(put=Record(A, {}, "new"))),
        (item(b"old"), Decision()),
        (item(), Decision()),
        (item(tombstone=True), Decision(delete=True)),
        (item(tombstone=True, written=None), Decision()),
        (item(b"", tombstone=True), Decision(unreadable="empty")),
        (item(b"k/n/b=1"), Decision(moved_to=B)),
        (item(tombstone=True, candidates={B: b"k/n/a=1"}), Decision(put=Record(A, {}, "1"))),
        (item(tombstone=True, candidates={B: b""}), Decision()),
        (item(tombstone=True, candidates={B: b"k/n/c=1"}), Decision(delete=True)),
    ],
)
def test_what_a_taken_key_needs(taken, decision):
    assert decide(taken, convert) == decision


def test_retries_back_off_and_then_park():
    now, failure, results = 0, None, []
    for _ in range(40):
        results.append(retry_later(item(failure=failure), "no", now=now, longest=300, jitter=0))
        failure, now = results[-1].failure, now + results[-1].delay * 1000
    delays = [result.delay for result in results]
    assert (delays[0], delays[-1], failure.attempts) == (0.5, 300, 40)
    assert delays == sorted(delays)
    assert 30 <= sum(result.delay for result in results if not result.park) < 40
