"""Findings on a target's records that nobody keeps current. Pure."""

from collections.abc import Iterator, Mapping

from bcs_sync.model.findings import Finding
from bcs_sync.model.objects import Coverage, kind_of_scope


def forbidden(unkept: Mapping[str, int], coverage: Coverage) -> dict[str, int]:
    """Those whose kind would be synced, if the account could read it."""
    kinds = set(map(kind_of_scope, coverage.passed_over))
    return {kind: count for kind, count in unkept.items() if kind in kinds}


def forbidden_records(target: str, unkept: Mapping[str, int], coverage: Coverage) -> Iterator[Finding]:
    if counts := forbidden(unkept, coverage):
        yield Finding("forbidden-records", None, target, counts=counts)


def unsynced_records(cluster: str, target: str, unkept: Mapping[str, int], coverage: Coverage) -> Iterator[Finding]:
    counts = {kind: count for kind, count in unkept.items() if kind not in forbidden(unkept, coverage)}
    if counts.pop("Event", None):
        yield Finding("unsynced-events", cluster, target)
    if counts:
        yield Finding("unsynced-records", cluster, target, counts=counts, kind=min(counts))


def passed_over_kinds(coverage: Coverage) -> Iterator[Finding]:
    if kinds := sorted(set(map(kind_of_scope, coverage.passed_over))):
        yield Finding("passed-over-kinds", kinds=kinds)
