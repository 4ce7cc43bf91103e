from unittest.mock import Mock

import pytest

from watcher.shared import SnapshotSlots


@pytest.fixture
def clock():
    return Mock(return_value=0)


@pytest.fixture
def slots(clock):
    return SnapshotSlots(clock)


@pytest.fixture
def running(slots):
    """Eight readers, which have all the slots."""
    readers = [Mock() for _ in range(8)]
    assert all(map(slots.take, readers))
    return readers


def test_a_ninth_snapshot_waits(slots, running):
    assert not slots.take(Mock())


def test_a_freed_slot_goes_to_the_reader_that_asked_first(slots, running):
    first, second = Mock(), Mock()
    slots.take(first)
    slots.take(second)
    slots.release(running[0])
    assert (first.called, second.called) == (True, False)
    assert (slots.take(second), slots.take(first)) == (False, True)


def test_a_reader_that_left_holds_up_nobody(slots, running):
    first, second = Mock(), Mock()
    slots.take(first)
    slots.take(second)
    slots.release(first)
    slots.release(running[0])
    assert slots.take(second)


def test_only_a_silent_snapshot_loses_its_slot(slots, running, clock):
    clock.return_value = 0.9
    for reader in running[1:]:
        slots.keep(reader)
    clock.return_value = 1.5
    assert (slots.take(Mock()), slots.take(Mock())) == (True, False)


def test_snapshots_that_were_only_slow_hold_up_the_line_again(slots, running, clock):
    clock.return_value = 1.5
    assert slots.take(Mock())
    for reader in running:
        slots.keep(reader)
    assert not slots.take(waiting := Mock())
    for reader in running[:2]:
        slots.release(reader)
    assert slots.take(waiting)


def test_the_next_in_line_is_woken_after_a_silence_without_asking_again(slots, running, clock):
    slots.take(waiting := Mock())
    slots.wake_next()
    assert not waiting.called
    clock.return_value = 1.5
    slots.wake_next()
    assert waiting.called
