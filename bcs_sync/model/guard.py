"""What keeps a wrong source from deleting: the deletion guard, and a cluster's identity."""

from typing import Protocol

from bcs_sync.errors import SyncError
from bcs_sync.model.findings import Finding, Text
from bcs_sync.model.objects import Coverage


class GuardLimits(Protocol):
    @property
    def max_count(self) -> int: ...

    @property
    def max_percent(self) -> float: ...


def reason_to_hold(guard: GuardLimits, coverage: Coverage, *, kind: str, count: int, total: int) -> Text | None:
    """Why `count` inferred deletions out of `total` must wait, or None when they may go."""
    if kind in coverage.absent:
        return coverage.absent[kind]
    if count > guard.max_count and count * 100 > total * guard.max_percent:
        return Finding("guard-limit", deletions=count, total=max(count, total), percent=guard.max_percent)
    return None


class OtherCluster(SyncError):
    """Its identity is not that of the cluster that used to answer at this address."""

    def __init__(self, cluster: str, answering: str, trusted: str, *, is_pinned: bool) -> None:
        remedy = Finding("change-cluster-uid") if is_pinned else Finding("run-trust", cluster)
        super().__init__(Finding("other-identity", cluster, answering=answering, trusted=trusted, remedy=remedy))
