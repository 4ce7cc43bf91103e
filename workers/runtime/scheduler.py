"""Celery 5.7's scheduler, made to send through the fleet's sender and to outlive a lost Redis."""

from contextlib import suppress
from typing import Any

from celery import beat
from redis import RedisError

from workers import shared


class SendingScheduler(beat.Scheduler):  # type: ignore[misc]
    # Or Celery would open a connection of its own, and wait for it.
    producer = None

    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        # An error here would drop the entry from Celery's heap for good. The next tick reports it.
        with suppress(RedisError):
            shared.sender().send_control(entry.task, entry.kwargs)
