"""The cached objects, and those who hear of their changes. Any thread may use it."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

from bcs_sync.model.keys import Key

_log = logging.getLogger(__package__)


@dataclass(frozen=True)
class Resource:
    """The namespace is empty if it has none. Treat `value`, its JSON, as read-only."""

    kind: str
    namespace: str
    name: str
    value: dict[str, Any] = field(repr=False)  # it may be a secret


class Subscriber:
    def __init__(
        self,
        on_add: Callable[[Resource], object] | None,
        on_update: Callable[[Resource, Resource], object] | None,
        on_delete: Callable[[Resource], object] | None,
    ) -> None:
        self._on_add, self._on_update, self._on_delete = on_add, on_update, on_delete
        self.news: SimpleQueue[tuple[Resource | None, Resource | None] | None] = SimpleQueue()
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        while news := self.news.get():
            self._call(*news)

    def _call(self, old: Resource | None, new: Resource | None) -> None:
        try:
            if old and new and self._on_update:
                self._on_update(old, new)
            elif new and not old and self._on_add:
                self._on_add(new)
            elif old and not new and self._on_delete:
                self._on_delete(old)
        except BaseException:
            _log.exception("a callback raised for %r", new or old)


class Cache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._resources: dict[Key, Resource] = {}
        self._subscribers: list[Subscriber] = []

    def subscribe(self, subscriber: Subscriber) -> None:
        with self._lock:
            self._subscribers.append(subscriber)
            for resource in self._resources.values():
                subscriber.news.put((None, resource))

    def end_subscriptions(self) -> None:
        with self._lock:
            while self._subscribers:
                self._subscribers.pop().news.put(None)

    def get(self, key: Key) -> Resource | None:
        return self._resources.get(key)

    def copy(self) -> dict[Key, Resource]:
        with self._lock:
            return dict(self._resources)

    def put(self, key: Key, new: Resource | None, *, tells_unchanged: bool = False) -> None:
        """None deletes it."""
        with self._lock:
            old = self._resources.get(key)
            if new:
                self._resources[key] = new
            elif old:
                del self._resources[key]
            if old != new or (old and tells_unchanged):
                for subscriber in self._subscribers:
                    subscriber.news.put((old, new))
