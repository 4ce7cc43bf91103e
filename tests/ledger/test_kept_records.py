"""What the ledger notes of a record that the target kept in place of the wanted one."""

import pytest

from bcs_sync.ledger.syncing import KEPT, Result
from tests.support.ledger import A, Ledger


@pytest.fixture
def ledger(redis):
    return Ledger(redis.url)


def test_a_listing_leaves_the_note_while_the_record_is_there(ledger):
    ledger.sending(A).settle([Result(A, done=True, digest=KEPT + "wanted")])
    planner = ledger.planner()
    assert planner.record_listing({A: "theirs"}) == set()
    assert planner.record_listing({}) == {A}
