from itertools import count
from types import SimpleNamespace

from workers.runtime.flower_events import Events, State


def remembered(tasks):
    """By a Flower that has room for five."""
    state, clock = State(max_tasks_in_memory=5), count(1)
    at_once = SimpleNamespace(add_callback=lambda callback: callback())
    events = Events(None, at_once, max_tasks_in_memory=5)
    events.state = state
    for uuid, name, kwargs in tasks:
        times = dict.fromkeys(("timestamp", "local_received", "clock"), next(clock))
        events.on_event(
            {"type": "task-received", "hostname": "w", "uuid": uuid, "name": name, "kwargs": repr(kwargs)} | times
        )
    return set(state.search_engine.search(state.tasks, "").task_ids)


def test_routine_tasks_do_not_push_an_operators_task_out_of_the_list():
    asked = [("by hand", "bcs.reconcile", {"cluster": "a"}), ("by beat", "bcs.reconcile", {"scheduled": True})]
    syncs = [(str(number), "bcs.sync.storage", {}) for number in range(20)]
    assert remembered(asked + syncs) == {"by hand", "16", "17", "18", "19"}
