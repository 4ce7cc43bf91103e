"""The pure plan, and the guard."""

import pytest

from bcs_sync.api.errors import Unconvertible
from bcs_sync.api.target import Record
from bcs_sync.model.findings import Finding
from bcs_sync.model.objects import Coverage
from bcs_sync.settings.tables import Guard
from workers.reconcile.plan import Plan, describe_unread, desire, make_plan
from workers.reconcile.repairs import judge_deletions

A, B, C = "k/n/a", "k/n/b", "k/n/c"


def convert(key, content):
    """The content is a digest, or address=digest."""
    if not content:
        raise Unconvertible("empty")
    address, _, digest = content.decode().rpartition("=")
    return Record(address or key, {}, digest)


def plan(objects, listing, coverage=None, last_moved=None):
    return make_plan(desire(objects.items(), convert, last_moved or {}), listing, coverage or Coverage())


def test_a_plan_creates_updates_and_deletes():
    assert plan({A: b"1", B: b"1"}, {B: "2", C: "1"}) == Plan(create=[A], update=[B], delete=[C])


def test_an_equal_target_needs_nothing():
    assert plan({A: b"1", B: b"k/n/c=2"}, {A: "1", C: "2"}) == Plan([], [], [])


def test_an_unreadable_object_keeps_its_record_wherever_it_was():
    assert plan({A: b"", B: b""}, {A: "1", C: "1"}, last_moved={B: C}) == Plan([], [], [])


def test_an_incomplete_kind_deletes_nothing():
    assert plan({}, {A: "1", "other/n/a": "1"}, Coverage(incomplete={"k": "forbidden"})).delete == ["other/n/a"]


@pytest.mark.parametrize("order", [[A, B], [B, A], [B, A, B]])
def test_of_two_objects_with_one_address_the_one_of_that_name_wins(order):
    objects = {A: b"k/n/b=copy", B: b"original"}
    desired = desire([(key, objects[key]) for key in order], convert, {})
    assert (desired.digests, list(desired.duplicates)) == ({B: "original"}, [A])


def keys(count, start=0):
    return {f"k/n/{number}" for number in range(start, start + count)}


def judge(deletions, total, **given):
    arguments = {"already_held": {}, "approved": set(), "guard": Guard(), "coverage": Coverage()} | given
    return judge_deletions(deletions, totals={"k": total}, **arguments)


@pytest.mark.parametrize(
    ("count", "total", "held"), [(10, 10, False), (11, 11, True), (30, 100, False), (31, 100, True)]
)
def test_the_guard_holds_what_exceeds_both_limits(count, total, held):
    assert judge(keys(count), total).keys() == (keys(count) if held else set())


def test_limits_of_zero_hold_a_single_deletion():
    assert judge({A}, 10_000, guard=Guard(max_count=0, max_percent=0)).keys() == {A}


def test_an_absent_kind_holds_a_single_deletion():
    assert judge({A}, 10_000, coverage=Coverage(absent={"k": "gone"})) == {A: "gone"}


def test_what_was_held_stays_held_when_the_rest_returns():
    assert judge({A, B}, 100, already_held={A: "it shrank"}) == {A: "it shrank"}


def test_approval_covers_only_what_was_approved():
    held = judge(keys(20), 100, already_held=dict.fromkeys(keys(16), "it shrank"), approved=keys(16))
    assert held == dict.fromkeys(keys(4, start=16), Finding("not-reviewed"))


def test_a_reason_that_many_kinds_share_is_given_once():
    unread = {kind: Finding("kind-forbidden", kind=kind) for kind in ("Pod", "PodTemplate")}
    assert str(describe_unread(unread | {"Node": "Node is not served"})) == (
        "Pod, PodTemplate, Node could not be read: "
        "Kubernetes forbids reading each of Pod, PodTemplate; grant list and watch on it; Node is not served"
    )
