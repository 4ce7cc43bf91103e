"""Flower 2.2's receiver of events, with a bounded backlog and a short pause after losing Redis.

Routine tasks come by the thousand. None of them takes the place of an operator's task, in the backlog or in the list.
"""

import logging
import threading
import time
from typing import Any

from celery.events import EventReceiver
from flower import events

from bcs_sync.fleet import task_names
from bcs_sync.logs import LogOnce
from workers import shared

_log_once = LogOnce(logging.getLogger(__name__))

_BACKLOG = 2000
_MASTER_CHECK_SECONDS = 2
_OPERATORS_TASKS_KEPT = 200

# The ids of the newest, from old to new. Only the receiver's thread writes.
_operators_tasks: dict[str, None] = {}


class _Receiver(EventReceiver):  # type: ignore[misc]
    _checked_at = 0.0

    def event_from_message(self, body: Any, **_: Any) -> Any:
        # Its time is the fleet's. Celery 5.7 would shift it by the hours between the two machines' time zones.
        return super().event_from_message(body, localize=False)

    def on_iteration(self) -> None:
        # A subscriber is never told that its Redis has become a replica. A write is, though it changes nothing.
        if time.monotonic() - self._checked_at > _MASTER_CHECK_SECONDS:
            self._checked_at = time.monotonic()
            self.channel.client.unlink("bcs:nothing")


class State(events.EventsState):  # type: ignore[misc]
    def _eviction_candidate(self, task_id: str) -> str | None:
        for _ in range(_OPERATORS_TASKS_KEPT):
            if (oldest := super()._eviction_candidate(task_id)) not in _operators_tasks:
                break
            self.tasks[oldest]  # reading it makes it the newest
        return super()._eviction_candidate(task_id)  # type: ignore[no-any-return]


def _is_an_operators(event: Any) -> bool:
    """Only a task's first event has its name."""
    if event.get("name") in task_names.OPERATORS_TASKS and "'scheduled': True" not in str(event.get("kwargs")):
        _operators_tasks[event["uuid"]] = None
        if len(_operators_tasks) > _OPERATORS_TASKS_KEPT:
            del _operators_tasks[next(iter(_operators_tasks))]
    return event.get("uuid") in _operators_tasks


class Events(events.Events):  # type: ignore[misc]
    _room = threading.Semaphore(_BACKLOG)

    def on_event(self, event: Any) -> None:
        if _is_an_operators(event):
            super().on_event(event)
        # Dropped rather than awaited, or the backlog would grow in Redis instead.
        elif self._room.acquire(blocking=False):
            super().on_event(event)
            self.io_loop.add_callback(self._room.release)

    def run(self) -> None:
        while True:
            try:
                with self.capp.connection() as connection:
                    connection.ensure_connection(max_retries=0)
                    _log_once.clear("events")
                    _Receiver(connection, handlers={"*": self.on_event}, app=self.capp).capture(wakeup=True)
            except Exception as error:
                _log_once.report("events", f"{shared.describe(error)}; waiting")
                time.sleep(1)
