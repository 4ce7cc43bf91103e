"""Counts writes to storage under bcs-mesos-watch's label values. Names are words joined by spaces."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from bcs_sync.api.target import Outcomes, Write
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

    def syncs(self, writes: Iterable[Write], outcomes: Outcomes) -> None:
        """Counts "sync <datatype> <action> <status>"."""
        alike = Counter(
            (kind_of(address), "Delete" if not record else "Update" if exists else "Add", outcomes[address] is not None)
            for address, record, exists, _ in writes
            if address in outcomes
        )
        for (kind, action, failed), count in alike.items():
            self.counts[f"sync {_datatype(kind)} {action} {_STATUSES[failed]}"] += count

    def requests(
        self, bodies: Mapping[Key, bytes | None], results: Mapping[Key, WriteResult], *, watch_copy: bool
    ) -> None:
        """Counts "request <datatype> <method> <handler> <status> <the bucket's index, or sum>"."""
        alike = defaultdict(list)
        for address, result in results.items():
            alike[kind_of(address), "DELETE" if bodies[address] is None else "PUT", "//" in address].append(result)
        for (kind, method, is_clusterwide), found in alike.items():
            scope = "cluster" if is_clusterwide else "watch_cluster_namespace" if watch_copy else "cluster_namespace"
            self._count(f"{_datatype(kind)} {method} mesos_{scope}_type_name", found)

    def events(self, results: Iterable[WriteResult]) -> None:
        self._count("Event PUT events", results)

    def _count(self, labels: str, results: Iterable[WriteResult]) -> None:
        times = defaultdict(list)
        for result in results:
            times[result.error is not None, bisect_left(BUCKETS, result.seconds)].append(result.seconds)
        for (failed, bucket), found in times.items():
            self.counts[f"request {labels} {_STATUSES[failed]} {bucket}"] += len(found)
            self.counts[f"request {labels} {_STATUSES[failed]} sum"] += sum(found)
