"""A target's records that nobody keeps current, since their kind is not synced or may not be read.

Nothing deletes them but `retire`.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from bcs_sync.database.memory import target_of
from bcs_sync.fleet.roster import Roster
from bcs_sync.fleet.routes import ReaderSpec
from bcs_sync.fleet.targets import OpenTarget
from bcs_sync.model.findings import Finding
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


def leftovers(reader: ReaderSpec, roster: Roster) -> dict[str, list[str]]:
    """The kinds that were once synced and are not now, by the target's variant. An empty list stands for all."""
    cluster, installation = reader.cluster, reader.installation
    synced = {route.variant: route.kinds for route in reader.routes.values()}
    memory = roster.memory_of(cluster.id)
    remembered = {variant: kinds for variant, kinds in memory.written_to.items() if kinds}
    found = {
        variant: former
        for variant, kinds in remembered.items()
        if (former := [kind for kind in kinds if kind not in synced.get(variant, ())])
        and (installation.embedded_store or not variant.endswith(".embedded"))
    }
    known = {*map(target_of, remembered), *reader.targets}
    return found | {installation.variant_of(name): [] for name in memory.targets if name not in known}


def leftover_notes(reader: ReaderSpec, roster: Roster) -> Iterator[Finding]:
    cluster, synced = reader.cluster, {route.variant for route in reader.routes.values()}
    for variant, kinds in leftovers(reader, roster).items():
        target, _, api = variant.partition(".")
        if variant in synced:
            yield from (Finding("former-kind", cluster.id, target, kind=kind) for kind in kinds)
        elif api and api != "embedded":
            yield Finding("former-api", cluster.id, target, api=api)
        else:
            yield Finding("former-target", cluster.id, target)
