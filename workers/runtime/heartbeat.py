"""Tells `status` which queues this worker consumes."""

import threading
from contextlib import suppress
from typing import Any

from celery import bootsteps
from redis import RedisError

from bcs_sync.fleet import presence
from bcs_sync.ledger import clock
from workers import shared


class Heartbeat(bootsteps.StartStopStep):  # type: ignore[misc]
    def start(self, worker: Any) -> None:
        self._presence = presence.Presence("worker", worker.hostname, worker.app.amqp.queues.consume_from)
        self._queues = worker.app.amqp.queues
        self._stopped = threading.Event()
        threading.Thread(target=self._repeat, daemon=True).start()

    def stop(self, worker: Any) -> None:
        if hasattr(self, "_stopped"):
            self._stopped.set()
            with suppress(RedisError):
                self._presence.withdraw()

    def _repeat(self) -> None:
        while not self._stopped.is_set():
            clock.skew(shared.settings().redis_servers)  # for the times in this worker's events
            with suppress(RedisError):
                self._presence.consume(self._queues.consume_from.copy())  # Flower can cancel and add them
                self._presence.announce(shared.settings())
            self._stopped.wait(presence.INTERVAL)
