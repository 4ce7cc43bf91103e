"""Words for a target's records that nobody keeps current. Pure."""

from collections.abc import Iterator, Mapping

from bcs_sync.model.objects import Coverage, kind_of_scope
from bcs_sync.model.words import some_of


def describe_counts(by_kind: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in by_kind.items())


def forbidden(unkept: Mapping[str, int], coverage: Coverage) -> dict[str, int]:
    """Those whose kind would be synced, if the account could read it."""
    kinds = set(map(kind_of_scope, coverage.passed_over))
    return {kind: count for kind, count in unkept.items() if kind in kinds}


def describe_forbidden(target: str, unkept: Mapping[str, int], coverage: Coverage) -> Iterator[str]:
    if counts := forbidden(unkept, coverage):
        yield (
            f"{target} has records that are not kept current, since Kubernetes forbids reading their kind "
            f"({describe_counts(counts)}); grant list and watch on these kinds, or name them in exclude_kinds"
        )


def describe_unsynced(cluster: str, target: str, unkept: Mapping[str, int], coverage: Coverage) -> Iterator[str]:
    counts = {kind: count for kind, count in unkept.items() if kind not in forbidden(unkept, coverage)}
    if counts.pop("Event", None):
        yield f"{target} has Events of this cluster, but gets no new ones; set events = true"
    if counts:
        yield (
            f"{target} has records of kinds that are not synced, so nobody keeps them current "
            f"({describe_counts(counts)}); add a kind to extra_kinds, "
            f"or see `bcs-sync retire {cluster} --kind {min(counts)} --target {target}`"
        )


def describe_passed_over(coverage: Coverage) -> Iterator[str]:
    if kinds := sorted(set(map(kind_of_scope, coverage.passed_over))):
        yield f"Kubernetes forbids reading {some_of(kinds, 20)}, which would be synced by default"
