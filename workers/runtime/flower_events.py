"""Flower 2.2's receiver of events, with a bounded backlog and a short pause after losing Redis."""

import logging
import threading
import time
from typing import Any

from celery.events import EventReceiver
from flower import events

from bcs_sync.ledger import redis_client
from bcs_sync.logs import LogOnce
from workers import shared

_log_once = LogOnce(logging.getLogger(__name__))

_BACKLOG = 2000
_MASTER_CHECK_SECONDS = 2


class _Receiver(EventReceiver):  # type: ignore[misc]
    _checked_at = 0.0

    def on_iteration(self) -> None:
        # A subscriber is never told that its Redis has become a replica. A write is, though it changes nothing.
        if time.monotonic() - self._checked_at > _MASTER_CHECK_SECONDS:
            self._checked_at = time.monotonic()
            self.channel.client.unlink("bcs:nothing")


class Events(events.Events):  # type: ignore[misc]
    _room = threading.Semaphore(_BACKLOG)

    def on_event(self, event: Any) -> None:
        # Dropped rather than awaited, or the backlog would grow in Redis instead.
        if self._room.acquire(blocking=False):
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
                _log_once.report("events", f"{redis_client.describe_error(shared.settings(), error)}; waiting")
                time.sleep(1)
