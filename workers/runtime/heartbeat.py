"""Tells `status` which queues this worker consumes."""

import threading
from contextlib import suppress
from typing import Any

from celery import bootsteps
from redis import RedisError

from bcs_sync.fleet import presence
from bcs_sync.ledger import redis_client
from workers import shared


class Heartbeat(bootsteps.StartStopStep):  # type: ignore[misc]
    def start(self, worker: Any) -> None:
        settings = shared.settings()
        self._process = presence.Process.of(settings, "worker", worker.hostname, worker.app.amqp.queues.consume_from)
        self._redis = redis_client.connect(settings)
        self._stopped = threading.Event()
        threading.Thread(target=self._repeat, daemon=True).start()

    def stop(self, worker: Any) -> None:
        if hasattr(self, "_stopped"):
            self._stopped.set()
            with suppress(RedisError):
                presence.withdraw(self._redis, self._process)

    def _repeat(self) -> None:
        while not self._stopped.is_set():
            with suppress(RedisError):
                presence.announce(self._redis, self._process)
            self._stopped.wait(presence.INTERVAL)
