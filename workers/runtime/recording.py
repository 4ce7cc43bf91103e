"""Runs the recorder in a worker of the control pool. It is a thread, so that no backlog of plans can hold it up."""

import threading
from contextlib import suppress
from importlib import import_module
from typing import Any

from celery import bootsteps
from redis import RedisError

from bcs_sync.database import recorder_state
from bcs_sync.errors import SyncError
from bcs_sync.fleet import task_names
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.base import LEASE_SECONDS, process_name
from workers import shared


class Recording(bootsteps.StartStopStep):  # type: ignore[misc]
    def start(self, worker: Any) -> None:
        if task_names.CONTROL in worker.app.amqp.queues.consume_from:
            self._stopped = threading.Event()
            threading.Thread(target=self._repeat, daemon=True).start()

    def stop(self, worker: Any) -> None:
        if hasattr(self, "_stopped"):
            self._stopped.set()
            with suppress(RedisError):
                recorder_state.release_lease(redis_client.connect(shared.settings().redis_servers), process_name())

    def _repeat(self) -> None:
        recorder, pause = None, 1.0
        while not self._stopped.wait(pause):
            pause = 1
            with suppress(RedisError, SyncError):
                fleet = shared.fleet()
                pause = recorder_state.round_seconds(len(fleet.readers))
                # Only now, since it loads SQLAlchemy.
                recorder = recorder or import_module("workers.recorder").Recorder()
                seconds = int(pause) + LEASE_SECONDS
                if not recorder_state.take_lease(redis_client.connect(fleet.redis_servers), process_name(), seconds):
                    recorder.stand_by(fleet.settings)
                elif recorder.work(fleet.settings, fleet.readers):
                    pause = 0.1  # in which others can write to an SQLite file
