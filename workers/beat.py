"""Beat. Any number may run: a plan that is not due ends at once."""

import logging
from contextlib import suppress

from celery import beat
from redis import RedisError

from bcs_sync.errors import SyncError
from bcs_sync.fleet import presence, task_names
from bcs_sync.fleet.reloading import Reloader
from bcs_sync.fleet.resolving import Fleet
from bcs_sync.ledger import clock
from bcs_sync.ledger.planning import PlanLedger
from bcs_sync.logs import LogOnce
from workers import shared
from workers.schedule import Schedule, ScheduledTask

_log_once = LogOnce(logging.getLogger(__name__))

TICK_SECONDS = 0.5


class Beat:
    def __init__(self) -> None:
        self._presence, self._schedule = presence.Presence("beat"), Schedule()

    def tick(self) -> None:
        try:
            self._presence.announce_if_due(shared.settings())
            fleet = shared.fleet()
            for entry in self._schedule.take_due(fleet, clock.now(fleet.redis_servers)):
                _send(fleet, entry)
            _log_once.clear("schedule")
        except RedisError as error:
            _log_once.report("schedule", f"{shared.describe(error)}; waiting")

    def close(self) -> None:
        self._presence.close()


class Scheduler(beat.Scheduler):  # type: ignore[misc]
    """For a beat that has a process of its own."""

    max_interval = TICK_SECONDS

    def setup_schedule(self) -> None:
        Reloader("beat").start()
        self._beat = Beat()

    def tick(self) -> float:
        self._beat.tick()
        return TICK_SECONDS

    def close(self) -> None:
        self._beat.close()


def _send(fleet: Fleet, entry: ScheduledTask) -> None:
    if not shared.sender().send_control(entry.task, entry.kwargs) and entry.task == task_names.RECONCILE_TASK:
        # The queue is full. The watcher goes on asking for a plan that the ledger has as due.
        with suppress(SyncError):
            PlanLedger(fleet.redis_servers, entry.kwargs["cluster"], entry.kwargs["target"]).want_plan()
