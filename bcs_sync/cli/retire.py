"""`retire`: deals with the records of a cluster, a target or a kind that is no longer synced."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError
from redis import RedisError

from bcs_sync.api.gate import WriteGate
from bcs_sync.api.target import Write
from bcs_sync.cli.output import print_json, progress, say, warn
from bcs_sync.errors import SyncError
from bcs_sync.fleet import audit, roster_store
from bcs_sync.fleet.roster import Roster, target_of
from bcs_sync.fleet.routes import kinds_in
from bcs_sync.fleet.targets import OpenTarget, open_target
from bcs_sync.history import decisions
from bcs_sync.history.errors import DatabaseUnavailable
from bcs_sync.ledger.planning import PlanLedger
from bcs_sync.ledger.reading import LedgerView, SourceState
from bcs_sync.model.audit import Entry
from bcs_sync.model.cluster_patterns import is_one_id
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.kind_names import kind_meant
from bcs_sync.model.words import suggestion
from bcs_sync.report.comparison import compare
from bcs_sync.report.leftovers import leftover_notes, leftovers
from bcs_sync.report.observe import naming_redis_errors
from bcs_sync.report.scope import Scope, fresh_roster, provider_errors
from bcs_sync.settings import Cluster, Settings
from bcs_sync.systems.kubernetes.kinds import GAME_KINDS
from bcs_sync.systems.mesos.kinds import IP_POOL_KINDS
from workers.reconcile.plan import Listing, count_by_kind


def retire(
    settings: Settings,
    name: str,
    *,
    purge: bool,
    keep: bool,
    biz_id: int | None,
    kind: str | None = None,
    target: str | None = None,
    reason: str | None = None,
    as_json: bool = False,
) -> None:
    _require_one_id(name)
    if purge and keep:
        raise SyncError("give --purge or --keep, not both")
    roster = fresh_roster(settings)
    known = [*roster.targets, *roster.kinds]
    name = next((each for each in known if each.lower() == name.strip().lower()), name.strip())
    businesses = [*roster.businesses.get(name, ()), *([biz_id] if biz_id else [])]
    if is_partial := bool(kind or target):
        chosen = _former_parts(settings, roster, name, kind=kind, target=target)
        current = roster.apply(settings)
        in_use = {settings.variant_of(each) for each in current.targets_of(current.cluster(name))}
    else:
        _require_departed(settings, roster, name)
        chosen, in_use = _all_parts(settings, roster, name, biz_id), set()
    tenant = roster.tenants.get(name)
    parts = [
        _open(settings, name, variant, kinds, businesses, tenant=tenant, is_narrowed=bool(kind) or variant in in_use)
        for variant, kinds in chosen.items()
        if not keep
    ]
    report = _Report(name, "purge" if purge else "keep" if keep else "count", as_json)
    if not (purge or keep):
        for part in parts:
            with progress(f"Counting the records in {target_of(part.variant)}"):
                count = part.count()
            report.add(target_of(part.variant), count, never_deleted=part.never_deleted())
        what = "them" if is_partial else "the cluster"
        report.end(f"Nothing was changed. Add --purge to delete them, or --keep to leave them and forget {what}.")
        return
    with _audited(settings, name, target and target.strip().lower(), reason, kind=kind) as done:
        for part in parts:
            with progress(f"Listing {target_of(part.variant)}") as tell:
                count = part.purge(tell)
            report.add(target_of(part.variant), count, never_deleted=part.never_deleted())
            done.append(f"deleted {count:,} records from {target_of(part.variant)}")
        if is_partial:
            roster_store.amend(settings, lambda each: each.without_kinds(name, chosen))
            report.end("They stay, and `status` no longer names them." if keep else "Done.")
        else:
            roster_store.amend(settings, lambda each: each.forgetting(name))
            _forget_decisions(settings, name)
            with suppress(RedisError, SyncError):  # a private Redis that is not running holds nothing
                LedgerView(settings, name).erase()
            report.end(f"{name} is retired, and its records stay." if keep else f"{name} is retired.")
        if keep:
            done.append("the records stay")


def _forget_decisions(settings: Settings, name: str) -> None:
    try:
        decisions.forget(settings, name)
    except DatabaseUnavailable as error:
        warn(f"A later cluster with this id will get its pauses, holds and identity, since {error}")


def _require_one_id(name: str) -> None:
    if not is_one_id(name):
        raise SyncError(f"{name!r} is a pattern, and clusters are retired one at a time; give its id")


@dataclass
class _Report:
    """Sentences as the work goes on, or JSON at its end."""

    cluster: str
    action: str
    as_json: bool
    targets: list[dict[str, Any]] = field(default_factory=list)

    def add(self, target: str, records: int, *, never_deleted: Collection[str] = (), detail: str = "") -> None:
        self.targets.append({"target": target, "records": records, "never_deleted": list(never_deleted)})
        if self.as_json:
            return
        subject = f"{self.cluster} {target}"
        say(f"{subject}: {'deleted ' if self.action == 'purge' else ''}{records:,} records{detail}")
        if never_deleted:
            say(f"{subject}: the records of {' and '.join(never_deleted)} remain, since those kinds are never deleted")

    def end(self, sentence: str) -> None:
        if self.as_json:
            print_json({"cluster": self.cluster, "action": self.action, "targets": self.targets})
        elif sentence:
            say(sentence)


@contextmanager
def _audited(
    settings: Settings, cluster: str, target: str | None, reason: str | None, *, kind: str | None = None
) -> Iterator[list[str]]:
    """Gives a list for what was done. A purge that fails or is interrupted is recorded too, as it may have deleted."""
    done: list[str] = []
    details = {"kind": kind} if kind else {}
    try:
        yield done
    except BaseException as error:
        details["error"] = str(error) if isinstance(error, SyncError) else f"it ended with {type(error).__name__}"
        raise
    finally:
        details["summary"], caller = ", ".join(done), audit.local_caller(audit.COMMAND)._asdict()
        entry = Entry(**caller, action="retire", cluster=cluster, target=target, reason=reason or None, details=details)
        audit.record(settings, [entry])


def retire_unselected(
    settings: Settings, name: str, *, purge: bool, target: str | None, reason: str | None = None, as_json: bool = False
) -> None:
    _require_one_id(name)
    scope = Scope(settings, name, target)
    with progress("Connecting") as tell:
        found = compare(scope, tell)
    for error in found.errors:
        raise SyncError(f"it is unknown which records are outside the selection: {error}")
    name = found.unselected[0][0].cluster.id if found.unselected else name.strip()
    report = _Report(name, "purge" if purge else "count", as_json)
    if not found.unselected:
        report.end("No record lies outside the selection.")
        return
    for route, addresses in found.unselected:
        cluster, counts = route.cluster, ", ".join(f"{n:,} {kind}" for kind, n in count_by_kind(addresses).items())
        if purge:
            source = _source_state(settings, cluster.id)
            if cluster.dry_run:
                raise SyncError(f"{cluster.id} is a dry run, so its records are still another writer's")
            if source and source.leader and source.selection != cluster.selection():
                raise SyncError(f"the watcher {source.leader} selects other objects than these settings; wait for it")
            with _audited(settings, cluster.id, route.name, reason) as done, progress("Deleting") as tell:
                _delete(open_target(route.settings, cluster.without_selection(), route.name), addresses, tell)
                done.append(f"deleted {len(addresses):,} records outside the selection ({counts})")
        report.add(route.name, len(addresses), detail=f" ({counts})")
        if purge:
            with suppress(RedisError, SyncError):  # so that `status` counts them again
                PlanLedger(settings, cluster.id, route.name).want_plan()
    report.end("" if purge else "Nothing was changed. Add --purge to delete them.")


def _delete(target: OpenTarget, addresses: set[Key], tell: Callable[[str], None]) -> None:
    remaining = set(addresses)
    while remaining:
        tell(f"Deleting {len(remaining):,} records from {target.name}")
        outcomes = target.apply(
            [Write(each, None) for each in remaining], WriteGate(target.limits.concurrency)
        ).outcomes
        if all(outcomes.values()):
            raise next(filter(None, outcomes.values()))
        remaining -= {address for address, error in outcomes.items() if not error}


def _former_parts(
    settings: Settings, roster: Roster, name: str, *, kind: str | None, target: str | None
) -> dict[str, list[str]]:
    current = roster.apply(settings)
    found = leftovers(current, roster, cluster := current.cluster(name))
    chosen = {each: kinds for each, kinds in found.items() if not target or target_of(each) == target.strip().lower()}
    if kind:
        left = {each for kinds in chosen.values() for each in kinds}
        wanted = (kind_meant(kind.strip().partition(".")[0], left) or "").lower()
        matches = {variant: [each for each in kinds if each.lower() == wanted] for variant, kinds in chosen.items()}
        chosen = {variant: kinds for variant, kinds in matches.items() if kinds}
    if not chosen:
        notes = (
            "; ".join(leftover_notes(current, roster, cluster)) or "all that it ever synced is still in its settings"
        )
        raise SyncError(f"{name} has nothing of that to retire: {notes}")
    in_use = kinds_in(current, [(cluster, each) for each in current.targets_of(cluster)])
    if (source := _source_state(settings, name)) and source.leader and not set(source.kinds or ()) <= in_use:
        raise SyncError(
            f"the watcher {source.leader} still reads more of {name} than these settings; wait until it has them"
        )
    return chosen


def _require_departed(settings: Settings, roster: Roster, name: str) -> None:
    for title, error in provider_errors(settings, roster).items():
        raise SyncError(f"it is unknown whether {name} is still in use, since {title} cannot be read: {error}")
    if any(each.id.lower() == name.lower() for each in roster.apply(settings).clusters):
        raise SyncError(
            f"{name} is still synced; remove it from the settings, or add it to its provider's `exclude`. "
            "For a kind or a target that has left its settings, give --kind or --target"
        )
    if (source := _source_state(settings, name)) and source.leader:
        raise SyncError(
            f"the watcher {source.leader} still reads {name}; wait until it learns that it left, or restart it"
        )


def _source_state(settings: Settings, name: str) -> SourceState | None:
    """None if the private Redis is not running."""
    try:
        with naming_redis_errors(settings):
            return LedgerView(settings, name).source()
    except SyncError:
        if settings.redis:
            raise
        return None


def _all_parts(settings: Settings, roster: Roster, name: str, biz_id: int | None) -> dict[str, list[str]]:
    parts = {
        variant: kinds
        for variant, kinds in roster.kinds.get(name, {}).items()
        if settings.uses_embedded_store or not variant.endswith(".embedded")
    }
    for target in {*roster.targets.get(name, ()), *(["cmdb"] if biz_id else [])} - set(map(target_of, parts)):
        parts[settings.variant_of(target)] = []
    if not parts:
        departed = roster.departed(settings)
        hint = suggestion(name.upper(), departed) if departed else "to purge its pods from CMDB anyway, give --biz-id"
        raise SyncError(f"this fleet knows of no records of {name!r}; {hint}")
    return dict(sorted(parts.items()))


def _open(
    settings: Settings,
    name: str,
    variant: str,
    kinds: list[str],
    businesses: list[int],
    *,
    tenant: str | None,
    is_narrowed: bool,
) -> "_Records":
    target, _, api = variant.partition(".")
    if target not in settings.target_names:
        raise SyncError(
            f"{name} has records in {target}, but there is no [{target}] table; add it again, or give --keep"
        )
    if variant != settings.variant_of(target):
        settings = settings.model_copy(update={target: getattr(settings, target).model_copy(update={"api": api})})
    try:
        mesos = Cluster(
            id=name, zookeeper="unused", biz_id=businesses[-1] if businesses else None, former_biz_ids=businesses
        )
    except ValidationError:
        raise SyncError(f"{name!r} is not a cluster id") from None
    # Its type is no longer known. In CMDB, either type's kinds reach all its pods; in storage it takes both.
    mesos = mesos.model_copy(update={"zookeeper": None, "tenant_id": tenant})
    extra_kinds = sorted({"Secret", *GAME_KINDS, *kinds} - kinds_in(settings, [(mesos, target)]))
    # Any further kind that went to CMDB did so as a custom workload.
    keys = {"source": "kubernetes", "extra_kinds": extra_kinds, "custom_workloads": kinds}
    kubernetes = mesos.model_copy(update=keys)
    clusters = {"storage": [mesos, kubernetes], "cmdb": [kubernetes]}.get(
        target, [mesos] if target == "dns" else [mesos, kubernetes]
    )
    views = [open_target(settings, cluster, target) for cluster in clusters]
    return _Records(variant, views, only=kinds if is_narrowed else None)


@dataclass(frozen=True)
class _Records:
    """One cluster's records in one target: all of them, or only those of some kinds and what hangs on them."""

    variant: str
    views: list[OpenTarget]
    only: Collection[str] | None

    def count(self) -> int:
        return len({address for view in self.views for address in self._addresses(view)})

    def never_deleted(self) -> list[str]:
        if self.only is not None:
            return []
        pools = (view for view in self.views if IP_POOL_KINDS.intersection(view.kinds))
        return sorted({kind_of(address) for view in pools for address, *_ in view.records()} & IP_POOL_KINDS)

    def purge(self, tell: Callable[[str], None]) -> int:
        return sum(self._purge(view, tell) for view in self.views)

    def _addresses(self, target: OpenTarget) -> set[Key]:
        listing = Listing()
        for record in target.records():
            listing.add(record)
        if self.only is None:
            return {address for address in listing.digests if kind_of(address) not in IP_POOL_KINDS}
        chosen = {address for address in listing.digests if kind_of(address) in self.only}
        return chosen.union(*listing.dependants(chosen).values())

    def _purge(self, target: OpenTarget, tell: Callable[[str], None]) -> int:
        _delete(target, addresses := self._addresses(target), tell)
        if left := self._addresses(target):
            raise SyncError(
                f"{target.name} still has {len(left):,} records of {target.cluster.id}; is something writing them?"
            )
        if self.only is None:
            target.forget_cluster()
        return len(addresses)
