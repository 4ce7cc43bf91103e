"""Keeps a cache equal to its source, through lost connections. It runs on the informer's thread."""

import logging
import threading
import time
from contextlib import closing

from bcs_sync.api.errors import Unconvertible
from bcs_sync.api.source import Delivery, Feed, Source
from bcs_sync.errors import SyncError
from bcs_sync.logs import describe_fault
from bcs_sync.model.keys import Key, split_key
from bcs_sync.model.objects import why_unreadable
from watcher.informer.cache import Cache, Resource

_log = logging.getLogger(__package__)

_POLL_SECONDS = 0.1
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.5, 5
_REREAD_SECONDS = 5


class Reflector:
    def __init__(self, feed: Feed, cache: Cache, resync_interval: float) -> None:
        self.synced, self.stopped = threading.Event(), threading.Event()
        self.problem: str | None = None
        self._feed, self._cache, self._interval = feed, cache, resync_interval
        self._retry_seconds = _FIRST_RETRY_SECONDS
        self._unreadable: set[Key] = set()

    def run(self) -> None:
        while not self.stopped.is_set():
            try:
                with closing(self._feed.open()) as source:
                    self._follow(source)
            except Exception as error:  # a dead thread would leave a cache that looks current
                self._complain(str(error) if isinstance(error, SyncError) else f"it raised {describe_fault(error)}")
                self.stopped.wait(self._retry_seconds)
                self._retry_seconds = min(2 * self._retry_seconds, _LONGEST_RETRY_SECONDS)

    def _follow(self, source: Source) -> None:
        unseen: set[Key] | None = None  # set while a snapshot runs
        due, resync_at, is_resync = 0.0, time.monotonic() + self._interval, False
        while not self.stopped.is_set():
            if unseen is None and time.monotonic() >= due:
                unseen, is_resync = set(self._cache.copy()), time.monotonic() >= resync_at
                source.begin_snapshot(unseen | self._unreadable, [self._feed.kind])
            delivery = source.poll(_POLL_SECONDS)
            self._apply(delivery, unseen or set(), is_resync=is_resync)
            if coverage := delivery.coverage:
                self._complain(next(map(str, [*coverage.incomplete.values(), *delivery.problems]), None))
                if unseen is not None and not coverage.incomplete_kinds():
                    self._finish_snapshot(set(filter(coverage.proves_absence, unseen)))
                now = time.monotonic()
                resync_at = now + self._interval if is_resync else resync_at
                unseen, is_resync = None, False
                due = min(resync_at, now + _REREAD_SECONDS) if self.problem else resync_at
            elif delivery.wants_snapshot:
                due = 0

    def _apply(self, delivery: Delivery, unseen: set[Key], *, is_resync: bool) -> None:
        for key, content in delivery.changes:
            try:
                self._cache.put(key, self._resource_of(key, content), tells_unchanged=is_resync and key in unseen)
                self._unreadable.discard(key)
            except Unconvertible as error:
                _log.warning("%r is left as it was: %s", key, error)
                self._unreadable.add(key)
            unseen.discard(key)
        for key in unseen.intersection(delivery.unchanged):
            self._cache.put(key, self._cache.get(key), tells_unchanged=is_resync)
            unseen.remove(key)

    def _resource_of(self, key: Key, content: bytes | None) -> Resource | None:
        if content is None:
            return None
        if reason := why_unreadable(content):
            raise Unconvertible(reason)
        return Resource(*split_key(key), self._feed.decode(content))

    def _finish_snapshot(self, unseen: set[Key]) -> None:
        for key in unseen:  # these went while we were not connected
            self._cache.put(key, None)
        self._retry_seconds = _FIRST_RETRY_SECONDS
        self.synced.set()

    def _complain(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            _log.warning("%s", problem)
        self.problem = problem
