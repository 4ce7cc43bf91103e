"""Which held records an approval covers."""

import pytest

from bcs_sync.errors import SyncError
from bcs_sync.model.findings import text_of
from bcs_sync.model.holds import Hold, fingerprint
from workers.reconcile.approval import approvals

STORAGE, CMDB = ("C1", "storage"), ("C1", "cmdb")
SHOWN = {"Pod/shop/b": Hold("why", 1000), "Pod/shop/c": Hold("why", 2000)}
GROWN = SHOWN | {"Pod/shop/a": Hold("why", 3000)}
REVIEWED = fingerprint(*STORAGE, SHOWN)


def covered(holds, given_at=10.0, reviewed=None, at_most=None):
    found = approvals(holds, given_at=given_at, reviewed=reviewed, at_most=at_most)
    return {pair: each.keys for pair, each in found.items()}


def refusal(holds, **arguments):
    with pytest.raises(SyncError) as raised:
        covered(holds, **arguments)
    return text_of(raised.value).code


def test_a_fingerprint_covers_neither_later_holds_nor_another_target():
    assert covered({STORAGE: GROWN, CMDB: SHOWN}, reviewed=REVIEWED) == {STORAGE: set(SHOWN)}


def test_a_newer_cause_keeps_the_fingerprint():
    holds = {key: hold._replace(cause="more went") for key, hold in SHOWN.items()}
    assert covered({STORAGE: holds}, reviewed=REVIEWED) == {STORAGE: set(SHOWN)}


@pytest.mark.parametrize(
    "holds",
    [
        {},
        {"Pod/shop/b": Hold("why", 1000), "Pod/shop/other": Hold("why", 2000)},
        SHOWN | {"Pod/shop/c": Hold("why", 9000)},
        SHOWN | {"Pod/shop/c": Hold("why", 2000, replaces=True)},
        SHOWN | {"Pod/hidden/a": Hold("why", 1500)},
    ],
    ids=["none is held", "as many others", "held anew", "now a replacement", "an older hold shows again"],
)
def test_a_fingerprint_is_refused_once_the_reviewed_holds_have_changed(holds):
    assert refusal({STORAGE: holds}, reviewed=REVIEWED) == "not-as-reviewed"


def test_without_a_fingerprint_it_covers_what_was_held_when_it_was_given():
    assert covered({STORAGE: GROWN}, given_at=2.5, at_most=2) == {STORAGE: set(SHOWN)}


def test_more_than_the_given_count_is_refused():
    assert refusal({STORAGE: GROWN}, at_most=2) == "more-than-approved"
