"""A plan converts only what has changed since the plan before it."""

import pytest

from bcs_sync.api import Record
from bcs_sync.fleet.targets import Conversions

A, B = "secret/n/a", "secret/n/b"


@pytest.fixture
def plan():
    """Gives the keys that had to be converted."""
    conversions = Conversions()

    def run(objects, context=None):
        converted = []
        convert = conversions.reusing(lambda key, text: converted.append(key) or Record(key, text, text.hex()), context)
        for key, content in objects.items():
            assert convert(key, content) == Record(key, None, content.hex())
        return converted

    return run


def test_only_a_changed_object_is_converted_again(plan):
    assert plan({A: b"1", B: b"1"}) == [A, B]
    assert plan({A: b"1", B: b"2"}) == [B]


def test_another_context_converts_all_again(plan):
    plan({A: b"1"}, b"old")
    assert plan({A: b"1"}, b"new") == [A]


def test_an_object_that_has_gone_is_forgotten(plan):
    plan({A: b"1", B: b"1"})
    plan({A: b"1"})
    assert plan({A: b"1", B: b"1"}) == [B]
