"""Counts writes to storage under bcs-mesos-watch's label values. Names are words joined by spaces."""

from bisect import bisect_left
from collections import defaultdict

from bcs_sync.model.keys import Key, kind_of
from bcs_sync.net.http import WriteResult
from bcs_sync.systems.mesos.settings import IP_POOL_KINDS

BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 3)

_STATUSES = ("success", "failure")
_DATATYPES = {"taskgroup": "TaskGroup", "exportservice": "ExportService"} | {kind: kind for kind in IP_POOL_KINDS}


def _datatype(kind: str) -> str:
    return _DATATYPES.get(kind) or kind[:1].upper() + kind[1:]


class Tally:
    def __init__(self) -> None:
        self.counts: defaultdict[str, float] = defaultdict(float)

    def sync(self, kind: str, action: str, *, failed: bool) -> None:
        """Counts "sync <datatype> <action> <status>"."""
        self.counts[f"sync {_datatype(kind)} {action} {_STATUSES[failed]}"] += 1

    def request(self, address: Key, method: str, result: WriteResult, *, watch_copy: bool) -> None:
        """Counts "request <datatype> <method> <handler> <status> <the bucket's index, or sum>"."""
        scope = "cluster" if "//" in address else "watch_cluster_namespace" if watch_copy else "cluster_namespace"
        self._count(f"{_datatype(kind_of(address))} {method} mesos_{scope}_type_name", result)

    def event(self, result: WriteResult) -> None:
        self._count("Event PUT events", result)

    def _count(self, labels: str, result: WriteResult) -> None:
        name = f"request {labels} {_STATUSES[bool(result.error)]}"
        self.counts[f"{name} {bisect_left(BUCKETS, result.seconds)}"] += 1
        self.counts[f"{name} sum"] += result.seconds
