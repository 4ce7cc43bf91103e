"""What commands read of many ledgers, and of a long log of changes."""

import pytest

from bcs_sync.errors import SyncError
from bcs_sync.ledger.inspecting import Inspector
from bcs_sync.ledger.reading import read_states
from bcs_sync.model.selection import Selection
from tests.support.ledger import A


def test_many_ledgers_are_read_in_few_round_trips(ledger):
    ledger.watcher.publish([(A, b"1")])
    ledger.view.source()  # so that Redis has the script
    before = ledger.redis.info("stats")["total_writes_processed"]
    wanted = {name: ["storage"] for name in ("C", *(f"C{number}" for number in range(199)))}
    states = [read() for read in read_states(ledger.settings.redis_servers, wanted).values()]
    assert [(source.objects, targets["storage"].pending) for source, targets in states] == [(1, 1)] + [(0, 0)] * 199
    assert ledger.redis.info("stats")["total_writes_processed"] - before < 40


def test_a_ledger_that_cannot_be_read_spoils_no_other(ledger):
    ledger.redis.hset("bcs:{NEW}:meta", "format", 99)
    states = read_states(ledger.settings.redis_servers, {"NEW": [], "C": []})
    assert states["C"]()[0].leader
    with pytest.raises(SyncError, match="99"):
        states["NEW"]()


@pytest.mark.parametrize(
    ("text", "count", "keys"),
    [
        (None, 2, ["secret/many/249", "secret/many/248"]),
        ("secret", 1, ["secret/many/249"]),
        ("secret/n", 9, ["secret//n", "secret/n/ab", "secret/n/a"]),
        ("secret/n/a", 9, ["secret/n/a"]),
        ("secret/n/a", 0, []),
    ],
)
def test_the_last_changes_of_a_selection(ledger, text, count, keys):
    changed = ["secret/n/a", "secret/n/ab", "secret/nn/a", "secret//n", *(f"secret/many/{n}" for n in range(250))]
    ledger.watcher.publish([(key, b"1") for key in changed])
    inspector = Inspector(ledger.settings.redis_servers, "C")
    follow_from, found = inspector.changes(count, Selection.parse(text).paths())
    assert [each.key for each in found] == keys
    assert follow_from == inspector.changes(1)[1][0].id
