"""The problems of an observation, and their groups. A problem is a finding whose code is "<cause>.<case>". Pure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from bcs_sync.api.autoscaler import ScalingState
from bcs_sync.fleet import task_names
from bcs_sync.fleet.resolving import title_of
from bcs_sync.fleet.routes import Installation
from bcs_sync.fleet.unkept import forbidden_records
from bcs_sync.ledger.reading import TargetState
from bcs_sync.model.findings import Finding, worded
from bcs_sync.report import agreement, recording
from bcs_sync.report.observe import ClusterState, Observation
from bcs_sync.settings.plugins import AUTOSCALER

MAX_LAG_SECONDS = 30
_ATTEMPTS_WORTH_NAMING = 3
REPAIRS_THAT_SHOW_ANOTHER_WRITER = 3
_NAMED_AT_MOST = 20
_ALIKE_NAMED_AT_MOST = 3
_AUTOSCALERS_NAMED = 10
_EXAMPLES = 20


def problems(seen: Observation) -> list[Finding]:
    installation = seen.scope.installation
    found = [*_process_problems(seen), *agreement.problems(seen), *_discovery_problems(seen)]
    found += [Finding("ledger-unreadable.error", cluster, error=error) for cluster, error in seen.errors.items()]
    for each in seen.clusters:
        found += _source_problems(installation, each)
        for name in each.targets:
            found += _target_problems(installation, each, name)
    found += seen.receiver_problems or []
    return [*found, *_scaling_problems(installation, seen.scaling), *recording.problems(seen)]


def unhealthy_clusters(seen: Observation, found: list[Finding]) -> set[str]:
    """Those that have a problem of their own, or write to a target that has one in every cluster."""
    targets = {problem.target for problem in found if not problem.cluster}
    writing = {each.cluster.id for each in seen.clusters if targets & each.targets.keys() and not each.cluster.dry_run}
    return writing | {problem.cluster for problem in found if problem.cluster}


def approving_command(cluster: str, target: str, fingerprint: str) -> str:
    return f"bcs-sync reconcile --cluster {cluster} --allow-deletes --target {target} --reviewed {fingerprint}"


def how_to_approve(cluster: str, target: str, fingerprint: str) -> Finding:
    return Finding("how-to-approve", cluster, target, command=approving_command(cluster, target, fingerprint))


def unserved_queues(seen: Observation) -> dict[str, list[str]]:
    """By pool."""
    consumed = {queue for process in seen.processes for queue in process.queues}
    targets = {name for each in seen.clusters if not each.cluster.dry_run for name in each.targets}
    pools = {
        name: [task_names.shard_queue(name, n) for n in range(seen.scope.redis_servers.shards)]
        for name in sorted(targets)
    }
    pools |= {task_names.AUTOSCALE: [task_names.AUTOSCALE]} if seen.scaling else {}
    pools[task_names.CONTROL] = [task_names.CONTROL]
    return {pool: [queue for queue in queues if queue not in consumed] for pool, queues in pools.items()}


def pause_of(state: ClusterState, name: str) -> Finding:
    target = state.targets[name]
    age = (state.source.now - (target.paused_at or 0)) / 1000
    return Finding("paused.changes-wait", state.cluster.id, name, age=age, count=target.pending)


def _discovery_problems(seen: Observation) -> Iterator[Finding]:
    settings, roster = seen.scope.settings, seen.roster
    for provider in settings.providers:
        title = title_of(provider)
        if error := roster.answer_of(provider).error:
            yield Finding("provider-down.error", provider=title, error=error)
        elif provider in seen.scope.awaited():
            yield Finding("provider-unread.awaited", provider=title)
    yield from seen.scope.refusals()


def _overdue_after(installation: Installation) -> float:
    return 2 * installation.reconcile_interval + 60


def _process_problems(seen: Observation) -> Iterator[Finding]:
    cancelled = {queue: process.name for process in seen.processes for queue in process.cancelled}
    for pool, unserved in unserved_queues(seen).items():
        target = None if pool in (task_names.CONTROL, task_names.AUTOSCALE) else pool
        for queue in unserved:
            if queue in cancelled:
                yield Finding("queue-cancelled.by", None, target, queue=queue, worker=cancelled[queue])
        if not (queues := [queue for queue in unserved if queue not in cancelled]):
            continue
        if pool == task_names.CONTROL:
            yield Finding("no-worker.control")
        elif target and len(queues) < seen.scope.redis_servers.shards:
            yield Finding("no-worker.shards", None, target, shards=[queue.partition(".")[2] for queue in queues])
        else:
            yield Finding("no-worker.pool", None, target, pool=pool)
    if not any(process.role == "beat" for process in seen.processes):
        yield Finding("no-beat.absent")


def _source_problems(installation: Installation, state: ClusterState) -> Iterator[Finding]:
    source, cluster = state.source, state.cluster.id
    if not source.leader:
        yield Finding("no-watcher.absent", cluster)
        return
    if source.shards != installation.redis_servers.shards:
        yield Finding(
            "settings-differ.watcher", cluster, shards=source.shards, expected=installation.redis_servers.shards
        )
    yield from (Finding("source-troubled.error", cluster, error=each) for each in source.problems)
    if source.objector:
        yield Finding("other-cluster.error", cluster, error=Finding("foreign-records", cluster, source.objector))
    if not source.coverage:
        if source.error and source.answering:
            yield Finding("other-cluster.error", cluster, error=source.error)
        elif source.error:
            yield Finding("source-down.error", cluster, error=source.error)
        else:
            yield Finding("source-unread.reading", cluster)
        return
    for reason in sorted(set(source.coverage.incomplete.values()), key=str):
        yield Finding("source-incomplete.error", cluster, error=reason)
    if (age := (source.now - source.snapshot_began) / 1000) > _overdue_after(installation):
        yield Finding("snapshot-overdue.age", cluster, age=age)


def _target_problems(installation: Installation, state: ClusterState, name: str) -> Iterator[Finding]:
    target, cluster = state.targets[name], state.cluster.id
    if not target.has_turn and state.source.leader:
        yield Finding("standing-by.reason", cluster, name, reason=target.standby_reason or Finding("watcher-stalled"))
    if target.context_error and not (target.down or target.plan_error):
        yield Finding("context-unread.error", cluster, name, error=target.context_error)
    if problem := _why_not_in_step(installation, state, name):
        yield problem
    for kind, count in target.held.items():
        reason = target.held_because[kind]
        approval = how_to_approve(cluster, name, target.fingerprint)
        yield Finding("deletions-held.kind", cluster, name, count=count, kind=kind, reason=reason, approval=approval)
    yield from failure_problems(state, name)
    yield from _object_problems(state, name)
    yield from _event_problems(state, name)
    if state.source.coverage and not state.cluster.dry_run:
        reasons = list(forbidden_records(name, target.report.unkept, state.source.coverage))
        if target.failed and installation.target_spec(name).one_shard:  # its records depend on each other
            parents = filter(None, map(state.source.coverage.passed_over.get, ("Namespace", "Node")))
            reasons += [Finding("parents-forbidden", reason=each) for each in parents]
        yield from (Finding("kinds-forbidden.reason", cluster, name, reason=each) for each in reasons)
    if (plans := target.report.plans_with_rewrites) >= REPAIRS_THAT_SHOW_ANOTHER_WRITER:
        watch = "bcs-mesos-watch" if state.cluster.is_mesos else "bcs-k8s-watch"
        daemon = {"storage": watch, "cmdb": "bcs-bkcmdb-synchronizer"}.get(name, Finding("another-program"))
        yield Finding("second-writer.rewrites", cluster, name, rewrites=rewrites_of(target), plans=plans, daemon=daemon)


def _why_not_in_step(installation: Installation, state: ClusterState, name: str) -> Finding | None:
    """Only the first reason, since the later ones follow from it."""
    target, cluster = state.targets[name], state.cluster.id
    if target.paused_at and target.lag > MAX_LAG_SECONDS:
        return pause_of(state, name)
    if target.paused_at and name == "storage" and state.source.upstream_watchers:
        return Finding("paused.swept", cluster, name)
    if target.throttled and (target.lag > MAX_LAG_SECONDS or target.plan_error):
        return Finding("throttled.changes-wait", cluster, name, count=target.pending, error=target.throttled)
    if target.down:
        return Finding("target-down.changes-wait", cluster, name, count=target.pending, error=target.down)
    if target.plan_error:
        return Finding("target-down.unlisted", cluster, name, error=target.plan_error)
    if not target.has_turn or state.source.objector:
        return None
    if target.lag > MAX_LAG_SECONDS:
        if target.written_at and state.source.now - target.written_at < MAX_LAG_SECONDS * 1000:
            return Finding("behind.slow", cluster, name, count=target.pending, age=target.lag)
        return Finding("behind.stalled", cluster, name, count=target.pending, age=target.lag)
    if state.source.coverage and not target.planned:
        return Finding("not-reconciled.first", cluster, name)
    if state.source.coverage and (target.plan_age or 0) > _overdue_after(installation):
        return Finding("not-reconciled.overdue", cluster, name, age=target.plan_age)
    return None


def rewrites_of(target: TargetState) -> Finding:
    found = target.report
    others = (found.deleted or found.rewritten) - 1
    records = Finding("and-more-records", key=found.example, count=others) if others > 0 else found.example
    if found.deleted and found.rewritten:
        return Finding("other-deleted-and-rewrote", records=records, rewritten=found.rewritten)
    return Finding("other-deleted", records=records) if found.deleted else Finding("other-rewrote", records=records)


def failure_problems(state: ClusterState, name: str) -> list[Finding]:
    target, cluster = state.targets[name], state.cluster.id
    named, refused = [], defaultdict(list)
    for key, failure in target.failures.items():
        if failure.unreadable:
            named.append(Finding("objects-failing.unreadable", cluster, name, key=key, error=failure.error))
        elif failure.attempts >= _ATTEMPTS_WORTH_NAMING:
            refused[failure.error].append(Finding("failed-times", key=key, count=failure.attempts))
    for error, failures in refused.items():
        if len(failures) > _ALIKE_NAMED_AT_MOST:
            failures = [Finding("one-of-failed", failure=failures[0], count=target.failed)]
        named += [Finding("objects-failing.refused", cluster, name, failure=each, error=error) for each in failures]
    if len(named) > _NAMED_AT_MOST:
        named[_NAMED_AT_MOST:] = [Finding("objects-failing.in-all", cluster, name, count=target.failed)]
    return named


def _object_problems(state: ClusterState, name: str) -> Iterator[Finding]:
    target, cluster = state.targets[name], state.cluster.id
    for key, alteration in list(target.alterations.items())[:_ALIKE_NAMED_AT_MOST]:
        record = (
            Finding("one-of-records", key=key, count=target.altered) if target.altered > _ALIKE_NAMED_AT_MOST else key
        )
        yield Finding("records-altered.record", cluster, name, record=record, reason=alteration.reason)
    for skipped, reason in list(target.report.skipped.items())[:_NAMED_AT_MOST]:
        yield Finding("objects-skipped.object", cluster, name, key=skipped, reason=reason)
    if contested := [key for key, plans in target.report.repairs.items() if plans >= REPAIRS_THAT_SHOW_ANOTHER_WRITER]:
        yield Finding("second-writer.repairs", cluster, name, key=min(contested), count=len(contested))


def _event_problems(state: ClusterState, name: str) -> Iterator[Finding]:
    target, cluster = state.targets[name], state.cluster.id
    if (log := target.log).failing_since and state.source.now - log.failing_since > MAX_LAG_SECONDS * 1000:
        yield Finding("events-failing.error", cluster, name, count=log.failing, error=log.error)
    if log.lag > MAX_LAG_SECONDS and not (target.down or target.plan_error):
        if target.paused_at:
            yield Finding("events-behind.paused", cluster, name, count=log.pending, age=log.lag)
        else:
            yield Finding("events-behind.slow", cluster, name, count=log.pending, age=log.lag)


def _scaling_problems(installation: Installation, states: Mapping[str, ScalingState]) -> Iterator[Finding]:
    for cluster, state in states.items():
        for reason in round_problems(installation, state):
            yield Finding("not-scaling.reason", cluster, AUTOSCALER, reason=reason)
        named = [
            Finding("autoscaler-failing.error", cluster, AUTOSCALER, name=name, error=each.problem)
            for name, each in state.memories.items()
            if each.problem
        ]
        yield from named[:_AUTOSCALERS_NAMED]
        if len(named) > _AUTOSCALERS_NAMED:
            yield Finding("autoscaler-failing.in-all", cluster, AUTOSCALER, count=len(named))


def round_problems(installation: Installation, state: ScalingState) -> Iterator[Finding]:
    if state.error:
        yield Finding("round-failed", error=state.error)
    if state.seconds_since_round is None:
        yield Finding("no-round-yet")
    elif state.seconds_since_round > 2 * installation.site.table(AUTOSCALER).interval + 30:
        yield Finding("round-overdue", age=state.seconds_since_round)


@dataclass(frozen=True)
class ProblemGroup:
    """The problems with one cause and one target. An outage of storage is one group, however many clusters it stops."""

    code: str  # of the cause
    target: str | None
    problems: list[Finding]

    @property
    def clusters(self) -> list[str]:
        return list(dict.fromkeys(each.cluster for each in self.problems if each.cluster))

    @property
    def is_fleet_wide(self) -> bool:
        return any(each.cluster is None for each in self.problems)

    def as_json(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "cause": str(Finding(self.code)),
            "target": self.target,
            "clusters": self.clusters,
            "count": len(self.problems),
            **worded({"examples": self.problems[:_EXAMPLES]}),
        }


def by_cause(problems: Iterable[Finding]) -> list[ProblemGroup]:
    """The whole fleet's come first, since others follow from them, and then those of the most clusters."""
    alike = defaultdict(list)
    for problem in problems:
        alike[problem.code.partition(".")[0], problem.target].append(problem)
    groups = [ProblemGroup(cause, target, members) for (cause, target), members in alike.items()]
    return sorted(groups, key=lambda group: (not group.is_fleet_wide, -len(group.clusters)))
