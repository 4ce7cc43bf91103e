"""Runs the recorder in a worker of the control pool. It is a thread, so that no backlog of plans can hold it up."""

import threading
from contextlib import suppress
from typing import Any

from celery import bootsteps
from redis import RedisError

from bcs_sync.errors import SyncError
from bcs_sync.fleet import task_names
from workers import shared

_ROUND_SECONDS = 1
_BUSY_SECONDS = 0.1  # in which others can write to an SQLite file
_LAST_ROUND_SECONDS = 3


class RecorderStep(bootsteps.StartStopStep):  # type: ignore[misc]
    _thread: threading.Thread | None = None

    def start(self, worker: Any) -> None:
        if task_names.CONTROL in worker.app.amqp.queues.consume_from:
            self._stopped = threading.Event()
            self._thread = threading.Thread(target=self._repeat, name="recorder", daemon=True)
            self._thread.start()

    def stop(self, worker: Any) -> None:
        if self._thread:
            self._stopped.set()
            self._thread.join(_LAST_ROUND_SECONDS)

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
                recorder = recorder or Recorder(fleet.installation)
                has_more = recorder.run_once(fleet.ids)
        if recorder:
            with suppress(RedisError, SyncError):
                recorder.close()
