"""What a worker does beside its tasks, each on a thread, so that no backlog can hold it up."""

import logging
import threading
from contextlib import closing, suppress
from importlib import import_module
from typing import Any

from celery import bootsteps
from redis import RedisError

from bcs_sync.database.recorder_state import BURST_SECONDS
from bcs_sync.errors import SyncError
from bcs_sync.fleet import presence, task_names
from bcs_sync.fleet.reloading import Reloader
from bcs_sync.fleet.resolving import resolve
from bcs_sync.ledger import clock
from bcs_sync.logs import LogOnce, describe_fault
from bcs_sync.model.findings import text_of
from workers import shared
from workers.beat import TICK_SECONDS, Beat

_log_once = LogOnce(logging.getLogger(__name__))

_ROUND_SECONDS = 1
_BUSY_SECONDS = 0.1  # in which others can write to an SQLite file
_LAST_ROUND_SECONDS = 3


class Reloading(bootsteps.StartStopStep):  # type: ignore[misc]
    """Follows the settings. Celery 5.7 would restart the worker on SIGHUP, and has no option against that."""

    def __init__(self, worker: Any, **options: Any) -> None:
        super().__init__(worker, **options)
        program: Any = import_module("celery.apps.worker")  # here, since no other role needs it
        program.install_worker_restart_handler = program.install_HUP_not_supported_handler = lambda _: None

    def start(self, worker: Any) -> None:
        Reloader("worker").start(after_each_poll=shared.follow_fleet)


class Heartbeat(bootsteps.StartStopStep):  # type: ignore[misc]
    """Tells `status` which queues this worker consumes."""

    def start(self, worker: Any) -> None:
        self._presence = presence.Presence("worker", worker.hostname, worker.app.amqp.queues.consume_from)
        self._queues = worker.app.amqp.queues
        self._stopped = threading.Event()
        threading.Thread(target=self._repeat, daemon=True).start()

    def stop(self, worker: Any) -> None:
        if hasattr(self, "_stopped"):
            self._stopped.set()
            self._presence.close()

    def _repeat(self) -> None:
        while not self._stopped.is_set():
            clock.skew(shared.settings().redis_servers)  # for the times in this worker's events
            with suppress(RedisError):
                self._presence.consume(self._queues.consume_from.copy())  # Flower can cancel and add them
                self._presence.announce(shared.settings())
            self._stopped.wait(presence.INTERVAL)


class ControlStep(bootsteps.StartStopStep):  # type: ignore[misc]
    """Runs `_repeat` in the control pool. That gets a moment for a last round once `_stopped` is set."""

    _thread: threading.Thread | None = None

    def start(self, worker: Any) -> None:
        if task_names.CONTROL in worker.app.amqp.queues.consume_from:
            self._stopped = threading.Event()
            self._thread = threading.Thread(target=self._repeat, name=type(self).__name__, daemon=True)
            self._thread.start()

    def stop(self, worker: Any) -> None:
        if self._thread:
            self._stopped.set()
            self._thread.join(_LAST_ROUND_SECONDS)


class BeatStep(ControlStep):
    """For `worker --beat`. Celery 5.7's own embedded beat is a process, and sets up signals and logging anew."""

    def _repeat(self) -> None:
        with closing(Beat()) as beat:
            while not self._stopped.is_set():
                try:
                    beat.tick()
                    _log_once.clear("beat")
                except Exception as fault:
                    _log_once.report(
                        "beat", str(text_of(fault) if isinstance(fault, SyncError) else describe_fault(fault))
                    )
                self._stopped.wait(TICK_SECONDS)


class RecorderStep(ControlStep):
    def _repeat(self) -> None:
        from workers.recorder import Recorder  # noqa: PLC0415 (the other pools do without SQLAlchemy)

        recorder, has_more = None, True
        while not self._stopped.wait(_BUSY_SECONDS if has_more else _ROUND_SECONDS):
            has_more = False
            with suppress(RedisError, SyncError):  # others say what is wrong with Redis
                fleet = shared.fleet()
                if recorder and recorder.database != fleet.installation.database:
                    recorder.close()
                    recorder = None
                recorder = recorder or Recorder(fleet.installation, defer_seconds=BURST_SECONDS)
                has_more = recorder.run_once(fleet.ids)
        if recorder:
            with suppress(RedisError, SyncError):
                recorder.close()


class NotifierStep(ControlStep):
    """Runs the notifier while the settings name a receiver."""

    def _repeat(self) -> None:
        while not self._stopped.wait(_ROUND_SECONDS):
            if shared.settings().notify.urls:
                self._notify()

    def _notify(self) -> None:
        from bcs_sync.notify.notifier import Notifier  # noqa: PLC0415  (no other worker needs its imports)

        notifier = Notifier(fleet := resolve(shared.settings()))
        while (settings := shared.settings()).notify.urls and not self._stopped.is_set():
            try:
                notifier.run_once(fleet := fleet if fleet.settings is settings else resolve(settings))
            except Exception as fault:
                _log_once.report("notify", str(describe_fault(fault)))
            self._stopped.wait(_ROUND_SECONDS)
        notifier.close()
