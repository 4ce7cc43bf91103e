"""A source and a target that keep everything in this process, and pass the contracts."""

import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

import orjson

from bcs_sync.api import (
    Change,
    Coverage,
    Delivery,
    Key,
    Record,
    Setup,
    SimpleTarget,
    SourceLost,
    TargetError,
    Unconvertible,
    digest_of,
    kind_of,
)


class MemoryCluster:
    """The objects that a MemorySource reads. Any thread may change them."""

    def __init__(self) -> None:
        self.is_reachable = True
        self._objects: dict[Key, bytes] = {}
        self._followers: list[SimpleQueue[Delivery]] = []
        self._lock = threading.Lock()

    def put(self, key: Key, content: bytes) -> None:
        with self._lock:
            self._objects[key] = content
            self._tell((key, content))

    def remove(self, key: Key) -> None:
        with self._lock:
            del self._objects[key]
            self._tell((key, None))

    def _tell(self, change: Change) -> None:
        for follower in self._followers:
            follower.put(Delivery([change]))


class MemorySource:
    def __init__(self, setup: Setup[Any, Any], cluster: MemoryCluster) -> None:
        self._kinds, self._cluster = setup.kinds, cluster
        self._news: SimpleQueue[Delivery] = SimpleQueue()
        with cluster._lock:
            cluster._followers.append(self._news)

    def begin_snapshot(self, known: Collection[Key], kinds: Collection[str]) -> None:
        # Under the lock, so that no newer change can get ahead of the listing.
        with self._cluster._lock:
            listing: list[Change] = [each for each in self._cluster._objects.items() if kind_of(each[0]) in kinds]
            self._news.put(Delivery(listing, Coverage(), is_listing=True))

    def poll(self, timeout: float) -> Delivery:
        if not self._cluster.is_reachable:
            raise SourceLost("the cluster in memory is set to be unreachable")
        with suppress(Empty):
            delivery = self._news.get(timeout=timeout)
            return delivery._replace(changes=[each for each in delivery.changes if kind_of(each[0]) in self._kinds])
        return Delivery([])

    def close(self) -> None:
        with self._cluster._lock:
            self._cluster._followers.remove(self._news)


@dataclass
class MemoryStore:
    """What MemoryTargets write to."""

    # By a cluster's id, and then by address.
    bodies: dict[str, dict[Key, Any]] = field(default_factory=dict)
    is_reachable: bool = True


class MemoryTarget(SimpleTarget):
    def __init__(self, setup: Setup[Any, Any], store: MemoryStore) -> None:
        self._cluster_id, self._store = setup.cluster.id, store

    def convert(self, key: Key, content: bytes, context: bytes) -> Record:
        try:
            return _record(key, orjson.loads(content))
        except orjson.JSONDecodeError:
            raise Unconvertible("it is not JSON") from None

    def records(self) -> Iterator[Record]:
        return (_record(address, body) for address, body in self._bodies().copy().items())

    def put(self, record: Record, *, probably_exists: bool) -> None:
        self._bodies()[record.address] = record.body

    def delete(self, address: Key) -> None:
        self._bodies().pop(address, None)

    def probe(self) -> None:
        self._bodies()

    def _bodies(self) -> dict[Key, Any]:
        if not self._store.is_reachable:
            raise TargetError("the store in memory is set to be unreachable")
        return self._store.bodies.setdefault(self._cluster_id, {})


def _record(address: Key, body: Any) -> Record:
    return Record(address, body, digest_of(orjson.dumps(body, option=orjson.OPT_SORT_KEYS)))
