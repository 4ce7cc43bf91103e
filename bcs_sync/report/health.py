"""Pure judgement of an observation: its problems, each with a cause and a next step."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from bcs_sync.fleet import providers, task_names
from bcs_sync.ledger.reading import TargetState
from bcs_sync.model.identity import describe_foreign_records
from bcs_sync.model.words import duration
from bcs_sync.report import agreement, events, recording, scaling
from bcs_sync.report.observe import ClusterState, Observation
from bcs_sync.report.problem import Problem
from bcs_sync.report.unkept import describe_forbidden
from bcs_sync.settings import Settings

MAX_LAG_SECONDS = 30
_ATTEMPTS_WORTH_NAMING = 3
REPAIRS_THAT_SHOW_ANOTHER_WRITER = 3
_NAMED_AT_MOST = 20
_TRY_CHECK = ". Once that is put right, as `bcs-sync check` shows, the fleet catches up by itself"
_ALIKE_NAMED_AT_MOST = 3


def problems(seen: Observation) -> list[Problem]:
    settings = seen.scope.settings
    found = [*_process_problems(seen), *agreement.problems(seen), *_discovery_problems(seen)]
    found += [Problem("ledger unreadable", error, cluster) for cluster, error in seen.errors.items()]
    if seen.audit_problem:
        found.append(Problem("database down", f"{seen.audit_problem}. They are stored once that is put right"))
    for each in seen.clusters:
        found += [problem.about(each.cluster.id) for problem in _source_problems(settings, each)]
        for name in each.targets:
            found += [problem.about(each.cluster.id, name) for problem in _target_problems(settings, each, name)]
    return [*found, *scaling.problems(settings, seen.scaling), *recording.problems(seen)]


def unhealthy_clusters(seen: Observation, found: list[Problem]) -> set[str]:
    """Those that have a problem of their own, or write to a target that has one in every cluster."""
    targets = {problem.target for problem in found if not problem.cluster}
    writing = {each.cluster.id for each in seen.clusters if targets & each.targets.keys() and not each.cluster.dry_run}
    return writing | {problem.cluster for problem in found if problem.cluster}


def how_to_approve(cluster: str, target: str, held: Mapping[str, int]) -> str:
    approval = f"--cluster {cluster} --allow-deletes --target {target} --at-most {sum(held.values())}"
    return f"Review with `bcs-sync diff`, and approve with `bcs-sync reconcile {approval}`"


def unserved_queues(seen: Observation) -> dict[str, list[str]]:
    """By pool."""
    consumed = {queue for process in seen.processes for queue in process.queues}
    targets = {name for each in seen.clusters if not each.cluster.dry_run for name in each.targets}
    pools = {
        name: [task_names.shard_queue(name, n) for n in range(seen.scope.settings.shards)] for name in sorted(targets)
    }
    pools |= {task_names.AUTOSCALE: [task_names.AUTOSCALE]} if seen.scaling else {}
    pools[task_names.CONTROL] = [task_names.CONTROL]
    return {pool: [queue for queue in queues if queue not in consumed] for pool, queues in pools.items()}


def describe_pause(state: ClusterState, name: str) -> str:
    target = state.targets[name]
    length = duration((state.source.now - (target.paused_at or 0)) / 1000)
    resume = f"bcs-sync resume --cluster {state.cluster.id} --target {name}"
    return f"paused for {length}, and {target.pending:,} changes wait; run `{resume}`"


def _discovery_problems(seen: Observation) -> Iterator[Problem]:
    settings, roster = seen.scope.settings, seen.roster
    for provider in settings.providers:
        title = providers.title_of(provider)
        if error := roster.answer_of(provider).error:
            yield Problem("provider down", f"{title} cannot be read, so the list of clusters stays as it is: {error}")
        elif provider in seen.scope.awaited(roster):
            yield Problem("provider unread", f"{title} has not listed the clusters yet; it is the watcher that asks")
    for cluster, refusal in providers.listed_clusters(settings, roster.answers).refusals.items():
        if seen.scope.covers(cluster):
            yield Problem("cluster refused", refusal, cluster)


def _overdue_after(settings: Settings) -> float:
    return 2 * settings.reconcile_interval + 60


def _process_problems(seen: Observation) -> Iterator[Problem]:
    for pool, unserved in unserved_queues(seen).items():
        target = None if pool in (task_names.CONTROL, task_names.AUTOSCALE) else pool
        for queue in unserved:
            if queue in seen.cancelled_queues:
                detail = (
                    f"nobody serves the queue {queue}, since its consumer was cancelled on "
                    f"{seen.cancelled_queues[queue]}. "
                    "Add it again on that worker's page in Flower, or restart the worker"
                )
                yield Problem("queue cancelled", detail, target=target)
        if queues := [queue for queue in unserved if queue not in seen.cancelled_queues]:
            which = ", which reconciles" if pool == task_names.CONTROL else ""
            if target and len(queues) < seen.scope.settings.shards:
                which = f" (shards {', '.join(queue.partition('.')[2] for queue in queues)})"
            detail = f"no worker serves {pool}{which}; start `bcs-sync worker --target {pool}`"
            yield Problem("no worker", detail, target=target)
    if not any(process.role == "beat" for process in seen.processes):
        yield Problem("no beat", "beat is not running, so no reconciliation is scheduled; start `bcs-sync beat`")


def _source_problems(settings: Settings, state: ClusterState) -> Iterator[Problem]:
    source = state.source
    if not source.leader:
        yield Problem("no watcher", "no watcher is reading this cluster; start `bcs-sync watch`")
        return
    if source.shards != settings.shards:
        yield Problem(
            "settings differ",
            f"its watcher is set to {source.shards} shards, not {settings.shards}; give every role the same settings",
        )
    yield from (Problem("source troubled", each) for each in source.problems)
    if source.objector:
        yield Problem("other cluster", describe_foreign_records(state.cluster.id, source.objector))
    if not source.coverage:
        if source.error and source.answering:
            yield Problem("other cluster", source.error)
        elif source.error:
            yield Problem("source down", f"{source.error}{_TRY_CHECK}")
        else:
            yield Problem("source unread", "its source is still being read; wait for it")
        return
    for reason in sorted(set(source.coverage.incomplete.values())):
        yield Problem("source incomplete", f"{reason}. Until then nothing of that kind is deleted for being absent")
    if (age := (source.now - source.snapshot_began) / 1000) > _overdue_after(settings):
        yield Problem(
            "snapshot overdue", f"the last full read of its source was {age:.0f} s ago; see the watcher's log"
        )


def _target_problems(settings: Settings, state: ClusterState, name: str) -> Iterator[Problem]:
    target = state.targets[name]
    if not target.has_turn and state.source.leader:
        reason = target.standby_reason or "the watcher has stalled"
        yield Problem("standing by", f"standing by, and writing nothing: {reason}. See docs/migrating.md")
    if target.context_error and not (target.down or target.plan_error):
        detail = f"its topology cannot be read, so changed modules go unnoticed: {target.context_error}"
        yield Problem("context unread", detail)
    if problem := _why_not_in_step(settings, state, name):
        yield problem
    for kind, count in target.held.items():
        because = target.report.held_because.get(kind, "the guard holds them")
        approval = how_to_approve(state.cluster.id, name, target.held)
        detail = f"deletion of {count:,} {kind} record{'' if count == 1 else 's'} is held: {because}. {approval}"
        yield Problem("deletions held", detail)
    yield from failure_problems(target)
    yield from _object_problems(target)
    yield from events.problems(state, name)
    if state.source.coverage and not state.cluster.dry_run:
        frozen = describe_forbidden(name, target.findings.unkept, state.source.coverage)
        yield from (Problem("kinds forbidden", each) for each in frozen)
        if target.failed and settings.target_spec(name).one_shard:  # its records depend on each other
            for reason in filter(None, map(state.source.coverage.passed_over.get, ("Namespace", "Node"))):
                yield Problem("kinds forbidden", f"pods may fail for want of their node or namespace: {reason}")
    if (plans := target.findings.plans_with_rewrites) >= REPAIRS_THAT_SHOW_ANOTHER_WRITER:
        watch = "bcs-mesos-watch" if state.cluster.is_mesos else "bcs-k8s-watch"
        daemon = {"storage": watch, "cmdb": "bcs-bkcmdb-synchronizer"}.get(name, "another program")
        yield Problem(
            "second writer",
            f"{describe_rewrites(target)}, and has changed some before each of the last {plans} reconciliations. "
            f"If {daemon} or a second fleet still runs for this cluster, stop it; see docs/migrating.md",
        )


def _why_not_in_step(settings: Settings, state: ClusterState, name: str) -> Problem | None:
    """Only the first reason, since the later ones follow from it."""
    target = state.targets[name]
    if target.paused_at and target.lag > MAX_LAG_SECONDS:
        return Problem("paused", describe_pause(state, name))
    if target.paused_at and name == "storage" and state.source.upstream_watchers:
        detail = "paused while bcs-mesos-watch is registered, which will delete the records; stop it, or resume"
        return Problem("paused", detail)
    if target.throttled and (target.lag > MAX_LAG_SECONDS or target.plan_error):
        detail = f"{target.pending:,} changes wait, since {target.throttled}; consider max_writes_per_second"
        return Problem("throttled", detail)
    if target.down:
        detail = f"the target is down, and {target.pending:,} changes wait for it: {target.down}{_TRY_CHECK}"
        return Problem("target down", detail)
    if target.plan_error:
        return Problem("target down", f"the target cannot be listed: {target.plan_error}{_TRY_CHECK}")
    if not target.has_turn or state.source.objector:
        return None
    if target.lag > MAX_LAG_SECONDS:
        detail = f"{target.pending:,} changes are pending, the oldest for {target.lag:.0f} s"
        return Problem("behind", f"{detail}, {_why_behind(state, name)}")
    if state.source.coverage and not target.planned:
        detail = "its first reconciliation has not finished; wait for it, or see the control pool's log"
        return Problem("not reconciled", detail)
    if state.source.coverage and (target.plan_age or 0) > _overdue_after(settings):
        detail = f"the last reconciliation was {target.plan_age:.0f} s ago; see the control pool's log"
        return Problem("not reconciled", detail)
    return None


def describe_rewrites(target: TargetState) -> str:
    found = target.findings
    verb, count = ("deleted", found.deleted) if found.deleted else ("rewrote", found.rewritten)
    others = f" and {count - 1:,} more records" if count > 1 else ""
    also = f", and rewrote {found.rewritten:,}" if found.deleted and found.rewritten else ""
    return f"another writer {verb} {found.example}{others}{also}"


def _why_behind(state: ClusterState, name: str) -> str:
    written_at = state.targets[name].written_at
    if written_at and state.source.now - written_at < MAX_LAG_SECONDS * 1000:
        return f'since they come faster than {name} takes them; see "Adding workers" in docs/operations.md'
    return f"and none is being written; see the other problems here, or else the log of the {name} pool"


def failure_problems(target: TargetState) -> Iterator[Problem]:
    named, refused = [], defaultdict(list)
    for key, failure in target.failures.items():
        if failure.unreadable:
            named.append(f"{key} is left as it is: {failure.error}. It is synced once that changes")
        elif failure.attempts >= _ATTEMPTS_WORTH_NAMING:
            refused[failure.error].append(f"{key} failed {failure.attempts} times")
    for error, keys in refused.items():
        alike = keys if len(keys) <= _ALIKE_NAMED_AT_MOST else [f"{keys[0]}, one of {target.failed:,} failed objects"]
        named += [
            f"{each}: {error}. See `bcs-sync failed`, and `bcs-sync retry` once it is put right" for each in alike
        ]
    if len(named) > _NAMED_AT_MOST:
        named[_NAMED_AT_MOST:] = [f"{target.failed:,} objects have failed in all; see `bcs-sync failed`"]
    yield from (Problem("objects failing", each) for each in named)


def _object_problems(target: TargetState) -> Iterator[Problem]:
    for key, alteration in list(target.alterations.items())[:_ALIKE_NAMED_AT_MOST]:
        others = f" (one of {target.altered:,} such records)" if target.altered > _ALIKE_NAMED_AT_MOST else ""
        yield Problem(
            "records altered", f"{key}{others}: {alteration.reason}. It is not written again until it changes"
        )
    for skipped, reason in list(target.report.skipped.items())[:_NAMED_AT_MOST]:
        yield Problem("objects skipped", f"{skipped} is not synced: {reason}")
    if contested := sorted(
        key for key, plans in target.report.repairs.items() if plans >= REPAIRS_THAT_SHOW_ANOTHER_WRITER
    ):
        others = " and others" if len(contested) > 1 else ""
        detail = f"{contested[0]}{others} needed repair in several plans in a row; look for a second writer"
        yield Problem("second writer", detail)
