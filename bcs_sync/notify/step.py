"""Runs the notifier on a thread of each control worker, while the settings name a receiver."""

import logging

from bcs_sync.fleet.resolving import resolve
from bcs_sync.logs import LogOnce, describe_fault
from workers import shared
from workers.runtime.steps import ControlStep

_log_once = LogOnce(logging.getLogger(__name__))

_ROUND_SECONDS = 1


class NotifierStep(ControlStep):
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
