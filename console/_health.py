"""Pure judgement of an observation: what is wrong, in sentences with a cause and a next step."""

from collections.abc import Iterator, Mapping

from bcs_sync import _broker
from bcs_sync._ledger.reading import TargetState
from bcs_sync.settings import Settings
from console._observe import ClusterState, Observation

_MAX_LAG_SECONDS = 30
_ATTEMPTS_WORTH_NAMING = 3
_REPAIRS_BY_A_RIVAL = 3
_NAMED_AT_MOST = 20


def problems(seen: Observation) -> list[str]:
    settings = seen.scope.settings
    found = [*_process_problems(settings, seen), *_discovery_problems(seen)]
    for each in seen.clusters:
        found += [f"{each.cluster.id}: {problem}" for problem in _source_problems(settings, each)]
        for name in each.targets:
            found += [f"{each.cluster.id} {name}: {problem}" for problem in _target_problems(settings, each, name)]
    return found


def how_to_approve(cluster: str, target: str, held: Mapping[str, int]) -> str:
    approval = f"--cluster {cluster} --allow-deletes --target {target} --at-most {sum(held.values())}"
    return f"Review with `bcs-sync diff`, and approve with `bcs-sync reconcile {approval}`"


def settings_notes(seen: Observation) -> list[str]:
    settings = seen.roster.apply(seen.scope.settings)
    notes = [
        f"[{table}] has no effect: this release does not have that part"
        for table in ("dns", "autoscaler")
        if getattr(settings, table) is not None
    ]
    if not seen.scope.awaits_paas(seen.roster):
        idle = [each.id for each in settings.clusters if not settings.targets_of(each)]
        notes += [f"{cluster} has no target, and is not synced" for cluster in idle]
    dry_runs = [cluster.id for cluster in settings.clusters if cluster.dry_run and seen.scope.covers(cluster.id)]
    return notes + [f"{cluster} is a dry run: nothing is written; see `bcs-sync diff`" for cluster in dry_runs]


def source_notes(seen: Observation) -> Iterator[str]:
    settings = seen.scope.settings
    for each in seen.clusters:
        if (coverage := each.source.coverage) and coverage.rootless and coverage.absent:
            [reason, *_] = coverage.absent.values()
            yield f"{each.cluster.id}: {reason}; unless the cluster is new, check its root"
        if each.source.sweepers:
            yield (
                f"{each.cluster.id}: bcs-mesos-watch is registered ({'; '.join(each.source.sweepers)}) and deletes "
                f"what is not rewritten for 600 s. While it is our turn, every record is rewritten each "
                f"{settings.election.rewrite_interval:g} s; stop it to end that"
            )
    for cluster in filter(seen.scope.covers, seen.roster.departed(settings)):
        yield f"{cluster} is no longer synced, and its records stay; see `bcs-sync retire {cluster}`"


def _discovery_problems(seen: Observation) -> Iterator[str]:
    settings, roster = seen.scope.settings, seen.roster
    if settings.paas and roster.error:
        yield f"paas-cc cannot be read, so the list of clusters stays as it is: {roster.error}"
    elif seen.scope.awaits_paas(roster):
        yield "paas-cc has not listed the clusters yet; it is the watcher that asks"
    for cluster in filter(seen.scope.covers, roster.unusable(settings)):
        yield (
            f"paas-cc lists {cluster[:128]!r}, whose id is invalid or tells no type; "
            "give it a [[clusters]] table with a type, or add it to paas.exclude"
        )


def _overdue_after(settings: Settings) -> float:
    return 2 * settings.reconcile_interval + 60


def _process_problems(settings: Settings, seen: Observation) -> Iterator[str]:
    consumed = {queue for process in seen.processes for queue in process.queues}
    targets = {name for each in seen.clusters if not each.cluster.dry_run for name in each.targets}
    for name in sorted(targets):
        idle = [str(n) for n in range(settings.shards) if _broker.shard_queue(name, n) not in consumed]
        if idle:
            which = "" if len(idle) == settings.shards else f" (shards {', '.join(idle)})"
            yield f"no worker serves {name}{which}; start `bcs-sync worker --target {name}`"
    if _broker.CONTROL not in consumed:
        yield "no worker serves control, which reconciles; start `bcs-sync worker --target control`"
    if not any(process.role == "beat" for process in seen.processes):
        yield "beat is not running, so no reconciliation is scheduled; start `bcs-sync beat`"
    for process in seen.processes:
        if process.role == "worker" and process.shards != settings.shards:
            yield (
                f"worker {process.name} is set to {process.shards} shards, not {settings.shards}; "
                "restart it with the same settings as the rest"
            )


def _source_problems(settings: Settings, state: ClusterState) -> Iterator[str]:
    source = state.source
    if not source.leader:
        yield "no watcher is reading this cluster; start `bcs-sync watch`"
        return
    if source.shards != settings.shards:
        yield f"its watcher is set to {source.shards} shards, not {settings.shards}; give every role the same settings"
    yield from source.problems
    if not source.coverage:
        yield source.error or "its source is still being read"
        return
    for reason in sorted(set(source.coverage.incomplete.values())):
        yield f"{reason}. Until then nothing of that kind is deleted for being absent"
    if (age := (source.now - source.snapshot_began) / 1000) > _overdue_after(settings):
        yield f"the last full read of its source was {age:.0f} s ago; see the watcher's log"


def _target_problems(settings: Settings, state: ClusterState, name: str) -> Iterator[str]:
    target = state.targets[name]
    if not target.has_turn and state.source.leader:
        yield f"standing by, and writing nothing: {target.obstacle or 'the watcher has stalled'}"
    if target.context_error and not (target.down or target.plan_error):
        yield f"its topology cannot be read, so changed modules go unnoticed: {target.context_error}"
    if target.throttled and (target.lag > _MAX_LAG_SECONDS or target.plan_error):
        yield f"{target.pending:,} changes wait, since {target.throttled}; consider max_writes_per_second"
    elif target.down:
        yield f"the target is down, and {target.pending:,} changes wait for it: {target.down}"
    elif target.plan_error:
        yield f"the target cannot be listed: {target.plan_error}"
    elif not target.has_turn:
        pass
    elif target.lag > _MAX_LAG_SECONDS:
        yield f"{target.pending:,} changes are pending, the oldest for {target.lag:.0f} s"
    elif state.source.coverage and not target.planned:
        yield "its first reconciliation has not finished"
    elif state.source.coverage and (target.plan_age or 0) > _overdue_after(settings):
        yield f"the last reconciliation was {target.plan_age:.0f} s ago; see the control pool's log"
    for kind, count in target.held.items():
        because = target.report.held_because.get(kind, "the guard holds them")
        approval = how_to_approve(state.cluster.id, name, target.held)
        yield f"deletion of {count:,} {kind} record{'s' * (count != 1)} is held: {because}. {approval}"
    yield from _object_problems(target)


def _object_problems(target: TargetState) -> Iterator[str]:
    named = [
        f"{key} is left as it is: {failure.error}"
        if failure.unreadable
        else f"{key} failed {failure.attempts} times: {failure.error}"
        for key, failure in target.failures.items()
        if failure.unreadable or failure.attempts >= _ATTEMPTS_WORTH_NAMING
    ]
    yield from named[:_NAMED_AT_MOST]
    if len(named) > _NAMED_AT_MOST:
        yield f"{target.failed - _NAMED_AT_MOST:,} more objects have failed"
    for key, reason in list(target.report.skipped.items())[:_NAMED_AT_MOST]:
        yield f"{key} is not synced: {reason}"
    if contested := sorted(key for key, plans in target.report.repairs.items() if plans >= _REPAIRS_BY_A_RIVAL):
        others = " and others" * (len(contested) > 1)
        yield f"{contested[0]}{others} needed repair in several plans in a row; look for a second writer"
