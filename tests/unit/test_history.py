"""The pure parts of the history."""

from datetime import UTC

import orjson
import pytest

from bcs_sync.api import Placement
from bcs_sync.demo import samples
from bcs_sync.history.queries import is_image, iso_milliseconds
from bcs_sync.model.differences import changed_fields
from bcs_sync.model.times import parse_time
from bcs_sync.settings.plugins import SOURCES
from bcs_sync.systems.mesos.reports import report


@pytest.mark.parametrize("wanted", ["app", "app:1", "shop/app", "hub:5000/shop/app:1", "sha256:ab", "app@sha256:ab"])
def test_an_image_is_found_by_its_parts(wanted):
    assert is_image("hub:5000/shop/app:1@sha256:ab", wanted)


@pytest.mark.parametrize("wanted", ["pp", "app:10", "shop", "hub", "other/app"])
def test_an_image_is_not_found_by_a_likeness(wanted):
    assert not is_image("hub:5000/shop/app:1@sha256:ab", wanted)


@pytest.mark.parametrize("text", ["2026-03-01T22:15:00.123Z", " 2026-03-02 06:15:00.123+08:00", "1772403300.123"])
def test_a_time_is_read_as_it_is_printed(text):
    assert iso_milliseconds(parse_time(text, "--at", 0)) == "2026-03-01T22:15:00.123Z"


def test_an_age_counts_back_from_now():
    assert parse_time("1.5h", "--at", now=10_000) == 10_000 - 5400


def test_fields_that_come_go_or_change_are_named_once():
    old = {"gone": 1, "same": 1, "list": [{"a": 1}, {"a": 1}], "beat": 1}
    new = {"come": {"x": 1}, "same": 1, "list": [{"a": 2}, {"a": 3}], "beat": 2}
    assert changed_fields(old, new, {"beat"}) == ["come", "gone", "list.a"]


def test_a_long_list_of_fields_says_that_it_is_cut():
    assert changed_fields({}, dict.fromkeys(map(str, range(100)), 1))[20:] == ["..."]


def test_a_value_too_deep_to_compare_has_changed_in_unnamed_fields():
    old, new = (orjson.loads(b'{"a":' * 1020 + leaf + b"}" * 1020) for leaf in (b"1", b"2"))
    assert changed_fields(old, new) in (["..."], ["a.a.a.a.a"])  # later Pythons compare deeper


def test_a_taskgroup_is_placed_alike_from_zookeeper_and_from_storage():
    group = samples.taskgroup("shop", "web", 0)
    stored = report("taskgroup", orjson.dumps(group), UTC).data
    expected = Placement(["198.51.100.1"], "node-0", "192.0.2.1", ["images.example.com/shop/web:1.4.0"])
    assert SOURCES.load("zookeeper").placements["taskgroup"](group) == expected
    assert SOURCES.load("storage").placements["taskgroup"](stored) == expected
