"""A cache of one kind's objects that follows ZooKeeper, for other programs. It needs neither Redis nor Celery.

One thread follows the tree and keeps the cache. Each set of callbacks has a thread of its own,
and hears of the changes in their order.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, Self

from bcs_sync.api.errors import SourceLost
from bcs_sync.errors import SettingsError
from bcs_sync.fleet.site import site_of
from bcs_sync.model.keys import Key, make_key, split_key
from bcs_sync.model.objects import Change, why_unreadable
from bcs_sync.net import zookeeper
from bcs_sync.settings import Cluster, Settings
from bcs_sync.settings.loading import checked
from bcs_sync.systems import gojson
from bcs_sync.systems.mesos.kinds import SCHEDULER_KINDS
from bcs_sync.systems.mesos.tree import SchedulerTree

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_RETRY_SECONDS, _REREAD_SECONDS = 0.5, 5
_CUSTOM_KINDS = ("autoscaler",)


@dataclass(frozen=True)
class Resource:
    """The namespace and name are those of its path. Treat `value`, its JSON, as read-only."""

    kind: str
    namespace: str
    name: str
    value: dict[str, Any] = field(repr=False)  # it may be a secret


class _Subscriber:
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


class Informer:
    """Follows `kind` in the ZooKeeper at host:port[,host:port]/root, from `start` until `stop`."""

    def __init__(
        self,
        zookeeper: str,
        kind: str,
        *,
        auth: str | None = None,
        tls: dict[str, Any] | None = None,
        resync_interval: float | None = 300,
    ) -> None:
        self.kind = kind.strip().lower()
        if self.kind not in (kinds := sorted({*SCHEDULER_KINDS, *_CUSTOM_KINDS})):
            raise SettingsError(f"kind: {kind!r} is unknown; expected one of {', '.join(kinds)}")
        if resync_interval is not None and not resync_interval > 0:
            raise SettingsError("resync_interval: expected seconds above 0, or None")
        self._cluster = checked(Cluster, id="informer", zookeeper=zookeeper, zookeeper_auth=auth, zookeeper_tls=tls)
        self._interval = resync_interval or float("inf")
        self._lock = threading.Lock()
        self._cache: dict[Key, Resource] = {}
        self._subscribers: list[_Subscriber] = []
        self._synced, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.problem: str | None = None
        """Why the cache may be out of date, or None while it follows ZooKeeper."""

    def subscribe(
        self,
        *,
        on_add: Callable[[Resource], object] | None = None,
        on_update: Callable[[Resource, Resource], object] | None = None,
        on_delete: Callable[[Resource], object] | None = None,
    ) -> None:
        """`on_add` first hears of all that is cached. `on_update` gets the old and the new."""
        with self._lock:
            self._subscribers.append(subscriber := _Subscriber(on_add, on_update, on_delete))
            for resource in self._cache.values():
                subscriber.news.put((None, resource))

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Callbacks still hear of what has already happened."""
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()
        with self._lock:
            while self._subscribers:
                self._subscribers.pop().news.put(None)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wait_for_sync(self, timeout: float = 60) -> bool:
        """True once the cache has been filled from a whole read."""
        return self._synced.wait(timeout)

    def get(self, namespace: str, name: str) -> Resource | None:
        return self._cache.get(make_key(self.kind, namespace, name))

    def _run(self) -> None:
        ensemble = zookeeper.of_cluster(site_of(Settings()), self._cluster)
        assert ensemble is not None
        root = zookeeper.root_of(self._cluster.zookeeper or "")
        if self.kind in _CUSTOM_KINDS:
            root += "/crd"
        while not self._stopped.is_set():
            try:
                with closing(SchedulerTree(ensemble, root, [self.kind])) as tree:
                    self._follow(tree)
            except SourceLost as reason:
                self._complain(str(reason))
                self._stopped.wait(_RETRY_SECONDS)

    def _follow(self, tree: SchedulerTree) -> None:
        unseen: set[Key] | None = None  # set while a snapshot runs
        due, resync_at, is_resync = 0.0, time.monotonic() + self._interval, False
        while not self._stopped.is_set():
            if unseen is None and time.monotonic() >= due:
                unseen, is_resync = set(self._cache), due >= resync_at
                tree.begin_snapshot()
            changes, coverage = tree.poll(_POLL_SECONDS)
            for change in changes:
                self._apply(change, even_unchanged=is_resync and change[0] in (unseen or ()))
                (unseen or set()).discard(change[0])
            if coverage:
                no_root = coverage.rootless and f"{coverage.absent.get(self.kind)}; check the root"
                self._complain(coverage.incomplete.get(self.kind) or no_root or None)
                if not coverage.incomplete:
                    # These went while we were not connected.
                    for key in unseen or ():
                        self._apply((key, None))
                    self._synced.set()
                resync_at = time.monotonic() + self._interval if is_resync else resync_at
                unseen, due = None, min(resync_at, time.monotonic() + _REREAD_SECONDS) if self.problem else resync_at

    def _apply(self, change: Change, *, even_unchanged: bool = False) -> None:
        key, content = change
        try:
            new = None if content is None else Resource(*split_key(key), _decoded(content))
        except gojson.ShapeError as error:
            _log.warning("%r is left as it was: %s", key, error)
            return
        with self._lock:
            old = self._cache.get(key)
            if new:
                self._cache[key] = new
            elif old:
                del self._cache[key]
            for subscriber in self._subscribers if old != new or (old and even_unchanged) else ():
                subscriber.news.put((old, new))

    def _complain(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            _log.warning("%s", problem)
        self.problem = problem

    def list(self, namespace: str | None = None) -> list[Resource]:
        """Sorted by namespace and name."""
        with self._lock:
            found = [each for each in self._cache.values() if namespace in (None, each.namespace)]
        return sorted(found, key=lambda each: (each.namespace, each.name))


def _decoded(content: bytes) -> dict[str, Any]:
    if reason := why_unreadable(content):
        raise gojson.ShapeError(reason)
    return gojson.decode(gojson.ANY_OBJECT, content) or {}
