"""Counts a target's records that nobody keeps current: of kinds that are not synced, or that may not be read."""

from collections import Counter
from collections.abc import Collection, Iterable

from bcs_sync.fleet.targets import OpenTarget
from bcs_sync.model.keys import Key, kind_of, split_key
from bcs_sync.model.objects import Coverage, kind_of_scope, reason_for


def unkept_records(
    target: OpenTarget, coverage: Coverage, listed: Iterable[Key], *, only: Collection[str] | None = None
) -> dict[str, int]:
    """By kind. Each kind that is not synced costs a request, so `only` can name those that were found before."""
    log_kind = target.source.log_kind
    kept = target.record_kinds | ({log_kind} if target.spec.takes_log(target.cluster) else set())
    others = {*target.spec.other_kinds(target.cluster), *coverage.other_kinds} if only is None else set(only)
    unread_logs = {scope for scope in coverage.passed_over if kind_of_scope(scope) == log_kind}
    counts: Counter[str] = Counter()
    for scope, count in target.count(others - kept | unread_logs).items():
        counts[kind_of_scope(scope)] += count
    if (passed_over := target.covered(coverage).passed_over).keys() - unread_logs:
        if target.spec.one_shard and target.cluster.listed_namespaces():
            # Where records depend on each other, an account for some namespaces leaves bare nodes and namespaces.
            listed = (address for address in listed if split_key(address)[1])
        counts.update(kind_of(address) for address in listed if reason_for(address, passed_over))
    return dict(sorted((+counts).items()))
