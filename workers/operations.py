"""What an operator can ask of the fleet. Each gives one outcome per cluster and target, with a sentence."""

import inspect
import logging
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial, wraps
from typing import ParamSpec

from celery import current_task
from pydantic import ConfigDict, NonNegativeInt, ValidationError, validate_call
from redis import RedisError

from bcs_sync.database.memory import target_of
from bcs_sync.errors import SyncError
from bcs_sync.fleet.memory_store import memory_store
from bcs_sync.fleet.resolving import Fleet
from bcs_sync.fleet.roster import latest_roster, require_no_former_watcher
from bcs_sync.fleet.routes import Pair, kinds_in
from bcs_sync.fleet.targets import OpenTarget
from bcs_sync.ledger.deciding import Controls, DecisionLedger
from bcs_sync.ledger.inspecting import Inspector
from bcs_sync.ledger.planning import PlanLedger
from bcs_sync.model.findings import Finding, Text, text_of, worded
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.limits import check_argument
from bcs_sync.model.selection import Selection, cluster_matches, is_one_id
from bcs_sync.model.words import suggestion
from bcs_sync.settings.plugins import AUTOSCALER
from workers import shared
from workers.awaiting import await_writes
from workers.outcomes import Outcome, attempt, attempt_each, outcome_of
from workers.reconcile import launch
from workers.reconcile.approval import Approval, approvals, when_given
from workers.runtime.auditing import Auditor

_log = logging.getLogger(__name__)
_Arguments = ParamSpec("_Arguments")

# A write that has begun gets the target's timeout, and a dead worker's lease must lapse.
_DRAIN_SECONDS = 15


def _trigger(work: Callable[_Arguments, list[Outcome]]) -> Callable[_Arguments, list[Outcome]]:
    """Whoever calls it, a wrong argument gets the same sentence."""
    validated = validate_call(config=ConfigDict(coerce_numbers_to_str=True))(work)
    names = list(inspect.signature(work).parameters)

    @wraps(work)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> list[Outcome]:
        if unknown := sorted(kwargs.keys() - set(names)):
            raise SyncError(Finding("unknown-argument", argument=repr(unknown[0]), hint=suggestion(unknown[0], names)))
        if len(args) > len(names):
            raise SyncError(Finding("arguments-too-many", names=names))
        for name, value in (*zip(names, args, strict=False), *kwargs.items()):
            check_argument(name, value)
        try:
            return list(map(worded, validated(*args, **kwargs)))
        except ValidationError as error:
            first = error.errors()[0]
            place, cause = first["loc"][0], first["msg"]
            raise SyncError(f"{names[place] if isinstance(place, int) else place}: {cause}") from None
        except (RedisError, SyncError) as error:
            raise SyncError(text_of(error) if isinstance(error, SyncError) else shared.describe(error)) from None

    # Celery would check the wrapped signature as it sends, and Flower answer that with a bare 500.
    del run.__wrapped__
    return run


@_trigger
def reconcile(
    cluster: str | None = None,
    target: str | None = None,
    allow_deletes: bool = False,
    scheduled: bool = False,
    at_most: NonNegativeInt | None = None,
    reason: str | None = None,
    reviewed: str | None = None,
) -> list[Outcome]:
    """Compare targets with their source, and repair what differs. `scheduled` is for the fleet's own use."""
    if reviewed is not None and not allow_deletes:
        raise SyncError("reviewed names the records of an approval, so it needs allow_deletes")
    if scheduled and cluster and target and not allow_deletes:
        _recall_roster(shared.fleet())
        return [attempt(cluster, target, partial(launch.reconcile_if_due, sender=shared.sender()))]
    fleet = _newest_fleet()
    pairs = [route.pair for route in fleet.select(cluster, target)]
    approved = {pair: Approval() for pair in pairs}
    if allow_deletes:
        holds = {(each, name): Inspector(fleet.redis_servers, each).holds(name) for each, name in pairs}
        approved |= approvals(holds, given_at=when_given(), reviewed=reviewed, at_most=at_most)
    if scheduled:
        return attempt_each(pairs, partial(launch.reconcile_if_due, sender=shared.sender()))
    asked_at = launch.request_snapshots(fleet.redis_servers, {each for each, _ in pairs})
    auditor = Auditor(fleet.installation, "reconcile", reason)

    def record(outcome: Outcome) -> None:
        approval = approved[outcome["cluster"], outcome["target"]]
        if not approval.keys:
            auditor.record(outcome, action=None, **{verb: names or None for verb, names in approval.names.items()})
            return
        if not approval.names:  # no plan was made
            trouble = "error" if "error" in outcome else "skipped"
            outcome[trouble] = Finding("approval-unused", error=outcome[trouble], count=len(approval.keys))
        limits = {"at_most": at_most, "reviewed": reviewed, "approved": len(approval.keys)}
        auditor.record(outcome, action="approve", **limits, **approval.names)

    work = partial(
        launch.reconcile_now,
        sender=shared.sender(),
        asked_at=asked_at,
        approvals=approved,
        task_id=current_task.request.id if current_task else None,
    )
    return auditor.confirm(attempt_each(pairs, work, record))


@_trigger
def resync(
    cluster: str | None = None,
    target: str | None = None,
    kind: str | None = None,
    namespace: str | None = None,
    name: str | None = None,
    reason: str | None = None,
    wait: bool = True,
) -> list[Outcome]:
    """Read the source afresh, and write these objects again, changed or not."""
    fleet = _newest_fleet()
    selection, pairs = _select(fleet, cluster, target, Selection(kind, namespace, name))
    if selection == Selection() and len({each for each, _ in pairs}) > 1:
        which = "each of these clusters" if cluster else "every cluster"
        raise SyncError(f"this would rewrite every record of {which}; name a cluster, a kind or an object")
    asked_at = launch.request_snapshots(fleet.redis_servers, {each for each, _ in pairs})

    def work(target: OpenTarget) -> Outcome:
        if target.cluster.dry_run:
            return {"skipped": Finding("it-is-a-dry-run")}
        ledger = Inspector(fleet.redis_servers, target.cluster.id)
        launch.await_snapshot(ledger, asked_at.get(target.cluster.id, 0))
        keys = [key for key in ledger.known() if kind_of(key) in target.kinds]
        return _queue(target, list(filter(selection.matches, keys)), rewrite=True, wait=wait)

    auditor = Auditor(fleet.installation, "resync", reason, **asdict(selection))
    outcomes = auditor.confirm(attempt_each(pairs, work, auditor.record))
    if selection.names_objects and all(outcome.get("queued") == 0 for outcome in outcomes):
        ledgers = [Inspector(fleet.redis_servers, each) for each in asked_at]
        known = (key for ledger in ledgers for key in ledger.known())
        raise selection.not_found(known, where="the source")
    return outcomes


@_trigger
def retry(
    cluster: str | None = None,
    target: str | None = None,
    kind: str | None = None,
    namespace: str | None = None,
    name: str | None = None,
    reason: str | None = None,
    wait: bool = True,
) -> list[Outcome]:
    """Try the failed objects again now."""
    fleet = _newest_fleet()
    selection, pairs = _select(fleet, cluster, target, Selection(kind, namespace, name))
    failed = {(each, where): list(Inspector(fleet.redis_servers, each).failures(where)) for each, where in pairs}
    every = [key for keys in failed.values() for key in keys]
    if selection.names_objects and not any(map(selection.matches, every)):
        raise selection.not_found(every, where="the list of failed objects")
    chosen = {pair: list(filter(selection.matches, keys)) for pair, keys in failed.items()}
    auditor = Auditor(fleet.installation, "retry", reason, **asdict(selection))
    return auditor.confirm(
        attempt_each(pairs, lambda each: _queue(each, chosen[each.pair], rewrite=False, wait=wait), auditor.record)
    )


@_trigger
def pause(cluster: str | None = None, target: str | None = None, reason: str | None = None) -> list[Outcome]:
    """Stop writing. Changes wait, and none is lost."""
    fleet = _newest_fleet()
    controls = {pair: Controls(fleet.redis_servers, *pair) for pair in _pausable(fleet, cluster, target)}
    outcomes = _switch_each(controls, Auditor(fleet.installation, "pause", reason), to_paused=True)
    controls = {pair: each for pair, each in controls.items() if "error" not in outcomes[pair]}
    for (each, name), control in controls.items():
        warnings: list[Text] = [Finding("write-on-its-way")] if control.is_writing() else []
        warn = name != AUTOSCALER and fleet.installation.target_spec(name).sweep_warning
        if warn and (writers := Inspector(fleet.redis_servers, each).source().upstream_watchers):
            warnings.append(warn(fleet.installation.site, writers))
        outcomes[each, name]["warnings"] = warnings + outcomes[each, name].get("warnings", [])
    return list(outcomes.values())


@_trigger
def resume(cluster: str | None = None, target: str | None = None, reason: str | None = None) -> list[Outcome]:
    """Write again, beginning with what has waited."""
    fleet = _newest_fleet()
    controls = {pair: Controls(fleet.redis_servers, *pair) for pair in _pausable(fleet, cluster, target)}
    memory_store(fleet.installation).recall({each for each, _ in controls})  # Redis may have lost the pause
    return list(_switch_each(controls, Auditor(fleet.installation, "resume", reason), to_paused=False).values())


@_trigger
def trust(cluster: str, reason: str | None = None) -> list[Outcome]:
    """Accept the cluster that now answers at this one's address. What it lacks still faces the guard."""
    fleet = _newest_fleet()
    chosen = fleet.reader(cluster).cluster
    if chosen.pinned_identity():
        raise SyncError(Finding("identity-pinned", chosen.id))
    auditor = Auditor(fleet.installation, "trust", reason)
    outcome: Outcome = {"cluster": chosen.id, "target": None}
    if (identity := DecisionLedger(fleet.redis_servers, chosen.id).trust()) is None:
        outcome |= {"summary": Finding("no-other-cluster"), "changed": False}
    else:
        summary = Finding("identity-trusted", identity=identity) if identity else Finding("cluster-trusted")
        _log.info("%s: %s", chosen.id, summary)
        outcome |= {"summary": summary, "changed": True, "identity": identity}
    auditor.record(outcome)
    return auditor.confirm([outcome], [chosen.id])


def _newest_fleet() -> Fleet:
    require_no_former_watcher(fleet := shared.fleet())
    _recall_roster(fleet)
    return shared.newest_fleet()


def _recall_roster(fleet: Fleet) -> None:
    """After a loss of Redis, before any target is chosen or opened."""
    if not latest_roster(fleet.redis_servers).is_whole:
        memory_store(fleet.installation).recall()


def _switch_each(controls: dict[Pair, Controls], auditor: Auditor, *, to_paused: bool) -> dict[Pair, Outcome]:
    """All are switched before the database is asked, so that a slow one delays no pause."""
    outcomes = {
        pair: outcome_of(*pair, partial(_switch, each, pair, to_paused=to_paused)) for pair, each in controls.items()
    }
    auditor.record(*outcomes.values())
    auditor.confirm(list(outcomes.values()), {each for (each, _), done in outcomes.items() if "error" not in done})
    deadline = time.monotonic() + _DRAIN_SECONDS
    for control in (each for pair, each in controls.items() if "error" not in outcomes[pair]):
        while (control.is_unheard() or (to_paused and control.is_writing())) and time.monotonic() < deadline:
            time.sleep(0.05)
    return outcomes


def _switch(controls: Controls, pair: Pair, *, to_paused: bool) -> Outcome:
    if not (controls.pause() if to_paused else controls.resume()):
        return {"summary": Finding("already-paused") if to_paused else Finding("was-not-paused"), "changed": False}
    summary = Finding("paused") if to_paused else Finding("resumed")
    _log.info("%s %s: %s", *pair, summary)
    return {"summary": summary, "changed": True}


def _pausable(fleet: Fleet, cluster: str | None, target: str | None) -> list[Pair]:
    """With those that are no longer synced, since a pause also stops `retire`."""
    former = former_pairs(fleet, cluster, target)
    try:
        pairs = [route.pair for route in fleet.select(cluster, target)]
        pairs += [(each.cluster.id, AUTOSCALER) for each in fleet.autoscaled(cluster, target)]
    except SyncError:
        if not former or (cluster and not is_one_id(cluster)):
            raise
        pairs = []
    return list(dict.fromkeys([*pairs, *former]))


def former_pairs(fleet: Fleet, cluster: str | None, target: str | None) -> list[Pair]:
    """Where records remain that are no longer synced."""
    memories, synced = memory_store(fleet.installation).last_known().memories, fleet.routes.keys()
    known = {(each, target_of(variant)) for each, memory in memories.items() for variant in memory.written_to}
    return sorted(
        (each, name)
        for each, name in known - synced
        if (cluster is None or cluster_matches(cluster, each)) and (target is None or name == target.strip().lower())
    )


def _select(
    fleet: Fleet, cluster: str | None, target: str | None, selection: Selection
) -> tuple[Selection, list[Pair]]:
    """The pairs that can hold what is selected."""
    routes = fleet.select(cluster, target)
    selection = selection.among(kinds_in(routes))
    return selection, [route.pair for route in routes if selection.kind in (None, *route.kinds)]


def _queue(target: OpenTarget, keys: list[Key], *, rewrite: bool, wait: bool) -> Outcome:
    servers, one_shard = target.redis_servers, target.spec.one_shard
    moved = Inspector(servers, target.cluster.id).moved(target.name)
    addresses = {moved[key]: key for key in keys if key in moved}
    Controls(servers, *target.pair).mark([*keys, *addresses], rewrite=rewrite, one_shard=one_shard)
    summary = Finding("to-write-again", count=len(keys)) if rewrite else Finding("to-try-again", count=len(keys))
    if keys:
        _log.info("%s %s: %s, on request", *target.pair, summary)
    if not (keys and wait):
        return {"summary": summary, "queued": len(keys)}
    for shard in PlanLedger(servers, *target.pair).shards_to_wake():
        shared.sender().wake_shard(*target.pair, shard)
    # A record is written from its address, so an object that names another has two keys to wait for.
    unwritten = await_writes(target, [*keys, *addresses], one_shard=one_shard).renamed(addresses)
    done = len(keys) - len(unwritten.keys)
    summary = Finding("were-done", count=done) if done else Finding("nothing-written")
    return unwritten.outcome(summary) | {"queued": len(keys)}
