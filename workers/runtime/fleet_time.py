"""Celery 5.7 sets a task's `expires` and `eta` by the sender's clock, and judges them by the worker's.

Here both go by the fleet's clock, as do the times in results and events.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

import celery
from celery.events import EventDispatcher
from celery.worker import request

from bcs_sync.ledger import clock
from workers import shared


class Celery(celery.Celery):  # type: ignore[misc]
    def on_init(self) -> None:
        self.events.dispatcher_cls = _Dispatcher

    def now(self) -> datetime:
        return datetime.fromtimestamp(clock.now(shared.settings().redis_servers), UTC).astimezone(self.timezone)


class _Dispatcher(EventDispatcher):  # type: ignore[misc]
    def send(self, type: str, **fields: Any) -> Any:
        return super().send(type, **{"timestamp": clock.estimate()} | fields)


class FleetTimeRequest(request.Request):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._eta: datetime | None = _on_own_clock(self._eta)
        self._expires: datetime | None = _on_own_clock(self._expires)


def _on_own_clock(moment: datetime | None) -> datetime | None:
    if moment is None:
        return None
    try:
        return moment - timedelta(seconds=clock.skew(shared.settings().redis_servers))
    except OverflowError:  # as for datetime.max, which stands for never
        return moment
