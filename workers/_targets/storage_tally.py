"""Counts writes to storage under bcs-mesos-watch's label values. Names are words joined by spaces."""

import threading
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from bcs_sync._kinds import IP_POOL_KINDS

BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 3)

_DATATYPES = {"taskgroup": "TaskGroup", "exportservice": "ExportService"} | {kind: kind for kind in IP_POOL_KINDS}


def _datatype(kind: str) -> str:
    return _DATATYPES.get(kind) or kind.capitalize()


class Tally:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: defaultdict[str, float] = defaultdict(float)

    def take(self) -> dict[str, float]:
        with self._lock:
            counts, self._counts = self._counts, defaultdict(float)
        return dict(counts)

    @contextmanager
    def sync(self, kind: str, action: str) -> Iterator[None]:
        """Counts "sync <datatype> <action> <status>"."""
        status = "failure"
        try:
            yield
            status = "success"
        finally:
            with self._lock:
                self._counts[f"sync {_datatype(kind)} {action} {status}"] += 1

    @contextmanager
    def request(self, kind: str, method: str, *, watch_copy: bool) -> Iterator[None]:
        """Counts "request <datatype> <method> <handler> <status> <the bucket's index, or sum>"."""
        scope = "cluster" if kind in IP_POOL_KINDS else "watch_cluster_namespace" if watch_copy else "cluster_namespace"
        status, started = "failure", time.monotonic()
        try:
            yield
            status = "success"
        finally:
            seconds = time.monotonic() - started
            name = f"request {_datatype(kind)} {method} mesos_{scope}_type_name {status}"
            with self._lock:
                self._counts[f"{name} {bisect_left(BUCKETS, seconds)}"] += 1
                self._counts[f"{name} sum"] += seconds
