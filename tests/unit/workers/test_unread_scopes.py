"""What the guard and a plan do while one namespace, or a kind that was passed over, cannot be read."""

from types import SimpleNamespace

import pytest

from bcs_sync.api import Coverage
from bcs_sync.fleet.routes import Route
from bcs_sync.model.kinds import NO_TRAITS
from watcher.missing import MissingObjects
from workers.reconcile.plan import Desired, TargetListing
from workers.reconcile.repairs import LedgerFacts, decide_repairs

GUARD = SimpleNamespace(max_count=10, max_percent=30)
NORTH, SOUTH = {f"Pod/north/{n}" for n in range(20)}, {f"Pod/south/{n}" for n in range(200)}


@pytest.fixture(params=["incomplete", "passed_over"])
def coverage(request):
    return Coverage(**{request.param: {"Pod/south": "forbidden"}})


def repairs_of(coverage, records):
    listing = TargetListing(dict.fromkeys(records, "digest"), needs=records)
    return decide_repairs(Desired(), listing, LedgerFacts(), coverage=coverage, guard=GUARD, approved=set())


def test_the_watcher_deletes_only_what_it_could_have_seen(coverage):
    missing = MissingObjects(NO_TRAITS, {"Pod/north/0", *SOUTH})
    assert (missing.judge(GUARD, coverage, set()), missing.unconfirmed(coverage)) == (({"Pod/north/0"}, {}), SOUTH)


def test_unread_objects_do_not_shrink_the_share_of_the_missing(coverage):
    gone, held = MissingObjects(NO_TRAITS, NORTH | SOUTH).judge(GUARD, coverage, set())
    assert (gone, held.keys()) == (set(), NORTH)


def test_a_plan_neither_deletes_nor_holds_unread_records(coverage):
    repairs = repairs_of(coverage, dict.fromkeys({"Pod/north/0", *SOUTH}, ()))
    assert (repairs.delete, repairs.holds) == ({"Pod/north/0"}, {})


def test_unread_records_do_not_shrink_the_share_of_the_surplus(coverage):
    assert repairs_of(coverage, dict.fromkeys(NORTH | SOUTH, ())).holds.keys() == NORTH


def test_an_unread_record_keeps_what_it_needs(coverage):
    records = {"Pod/south/0": ("Node//a",), "Node//a": (), "Node//b": ()}
    assert repairs_of(coverage, records).delete == {"Node//b"}


def test_a_kind_that_derives_from_an_unread_namespace_proves_no_absence(coverage):
    route = SimpleNamespace(spec=SimpleNamespace(derived_kinds={"Name": ("Pod",), "Other": ("Service",)}))
    covered = Route.covered(route, coverage)
    assert (covered.proves_absence("Name//a"), covered.proves_absence("Other//a")) == (False, True)
