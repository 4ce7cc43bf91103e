from itertools import count
from types import SimpleNamespace

import pytest

from workers.runtime.flower_events import Events, State

SYNC, WORKED = "bcs.sync.storage", {"type": "task-succeeded", "result": repr({"written": 1})}


def remembered(tasks):
    state, clock = State(max_tasks_in_memory=200), count(1)
    at_once = SimpleNamespace(add_callback=lambda callback: callback())
    events = Events(None, at_once, max_tasks_in_memory=200)
    events.state = state
    for uuid, name, kwargs, end in tasks:
        for event in filter(None, [{"type": "task-received", "name": name, "kwargs": repr(kwargs)}, end]):
            times = dict.fromkeys(("timestamp", "local_received", "clock"), next(clock))
            events.on_event({"hostname": "w", "uuid": uuid} | event | times)
    assert set(state.search_engine.search(state.tasks, "").task_ids) == set(state.tasks)
    return set(state.tasks)


@pytest.mark.parametrize(
    ("name", "kwargs", "end"),
    [
        ("bcs.reconcile", {"cluster": "a"}, WORKED),
        ("bcs.reconcile", {"scheduled": True}, WORKED),
        (SYNC, {}, {"type": "task-failed", "exception": "TypeError()"}),
        (SYNC, {}, {"type": "task-succeeded", "result": repr({"error": "it is down"})}),
        (SYNC, {}, {"type": "task-succeeded", "result": repr({"failed": 1})}),
        (SYNC, {}, None),
    ],
)
def test_routine_syncs_push_out_only_older_ones(name, kwargs, end):
    syncs = [(str(number), SYNC, {}, WORKED) for number in range(300)]
    assert remembered([("other", name, kwargs, end), *syncs]) == {"other", *map(str, range(200, 300))}


def test_routine_plans_do_not_push_out_an_operators():
    plans = [(str(number), "bcs.reconcile", {"scheduled": True}, WORKED) for number in range(300)]
    assert "by hand" in remembered([("by hand", "bcs.reconcile", {}, WORKED), *plans])
