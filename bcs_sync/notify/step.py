"""Runs the notifier on a thread of each control worker, while the settings name a receiver."""

import logging
import threading
from typing import Any

from celery import bootsteps

from bcs_sync.fleet import task_names
from bcs_sync.fleet.resolving import resolve
from bcs_sync.logs import LogOnce, describe_fault
from workers import shared

_log_once = LogOnce(logging.getLogger(__name__))

_ROUND_SECONDS, _LAST_ROUND_SECONDS = 1, 3


class NotifierStep(bootsteps.StartStopStep):  # type: ignore[misc]
    _thread: threading.Thread | None = None

    def start(self, worker: Any) -> None:
        if task_names.CONTROL in worker.app.amqp.queues.consume_from:
            self._stopped = threading.Event()
            self._thread = threading.Thread(target=self._repeat, name="notifier", daemon=True)
            self._thread.start()

    def stop(self, worker: Any) -> None:
        if self._thread:
            self._stopped.set()
            self._thread.join(_LAST_ROUND_SECONDS)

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
