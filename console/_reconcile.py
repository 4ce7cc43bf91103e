"""`reconcile`: sends `bcs.reconcile` to the control pool, and reports its result."""

import time
from typing import Any

from kombu.exceptions import OperationalError
from redis import RedisError

from bcs_sync import _broker, _presence, _redis, _roster
from bcs_sync.errors import SyncError
from bcs_sync.settings import Settings
from console._health import how_to_approve
from console._output import print_json, say, warn
from console._scope import Scope
from workers._reconcile import approvals

_POLL_SECONDS = 0.1
_WORKER_PATIENCE_SECONDS = 10
# A request that no worker took in time is dropped, so that no approval lies in wait.
_EXPIRES_SECONDS = 60
_TIMEOUT_SECONDS = 3600


def reconcile(scope: Scope, *, allow_deletes: bool, at_most: int | None, as_json: bool) -> int:
    settings = scope.settings
    if at_most is not None and not allow_deletes:
        raise SyncError("--at-most limits an approval, so it needs --allow-deletes")
    try:
        roster = _roster.load(settings) or _roster.Roster()
        pairs = [(each.id, name) for each, name in scope.pairs(roster)]
        if not pairs and scope.awaits_paas(roster):
            raise SyncError("paas-cc has not listed the clusters yet; see `bcs-sync status`")
        arguments: dict[str, Any] = {"cluster": scope.cluster, "target": scope.target}
        if allow_deletes:
            # What is held while the request waits for a worker has not been shown to anyone.
            most_held = max(map(len, approvals(settings, pairs, at_most=at_most).values()), default=0)
            arguments |= {"allow_deletes": True, "at_most": most_held}
        outcomes = _run(settings, arguments)
    except (RedisError, OperationalError) as error:
        raise SyncError(_redis.describe_error(settings, error)) from None
    if as_json:
        print_json(outcomes)
    else:
        for outcome in outcomes:
            _print(outcome)
    return 1 if any("error" in outcome or "skipped" in outcome for outcome in outcomes) else 0


def _control_workers(settings: Settings) -> set[str]:
    return {each.name for each in _presence.living(_redis.connect(settings)) if _broker.CONTROL in each.queues}


def _run(settings: Settings, arguments: dict[str, Any]) -> list[dict[str, Any]]:
    from workers.celery import app

    started = time.monotonic()
    while not (workers := _control_workers(settings)):
        if time.monotonic() - started > _WORKER_PATIENCE_SECONDS:
            raise SyncError("no worker serves control; start `bcs-sync up`, or `bcs-sync worker`")
        time.sleep(_POLL_SECONDS)
    task = app.send_task(_broker.RECONCILE_TASK, kwargs=arguments, expires=_EXPIRES_SECONDS, ignore_result=False)
    while not task.ready():
        waited = time.monotonic() - started
        is_lost = not _control_workers(settings) & workers or (task.state == "PENDING" and waited > _EXPIRES_SECONDS)
        if is_lost or waited > _TIMEOUT_SECONDS:
            raise SyncError("no result came from the control pool; see `bcs-sync status`, and try again")
        time.sleep(_POLL_SECONDS)
    if not task.successful():
        raise SyncError(f"the reconciliation failed: {task.result}")
    return list(task.result)


def _print(outcome: dict[str, Any]) -> None:
    subject = f"{outcome['cluster']} {outcome['target']}"
    if trouble := outcome.get("error") or outcome.get("skipped"):
        warn(f"{subject}: not reconciled: {trouble}")
        return
    counts = [f"{outcome[action]:,} to {action}" for action in ("create", "update", "delete") if outcome[action]]
    ending = " (a dry run: nothing is written)" if outcome["dry_run"] else ""
    say(f"{subject}: {', '.join(counts) or ('nothing to repair' if outcome['held'] else 'in sync')}{ending}")
    if outcome["unreadable"]:
        say(f"  {outcome['unreadable']:,} unreadable, and left alone; `bcs-sync status` names them")
    for kind, count in outcome["held"].items():
        say(f"  held: deletion of {count:,} of kind {kind}, because {outcome['held_because'][kind]}")
    if outcome["held"] and not outcome["dry_run"]:
        say(f"  {how_to_approve(outcome['cluster'], outcome['target'], outcome['held'])}")
