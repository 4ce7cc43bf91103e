"""Sends an operator's request to the control pool, waits for its outcomes, and prints them."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from bcs_sync.audit.entries import COMMAND, local_caller
from bcs_sync.cli.output import print_json, say, warn
from bcs_sync.errors import SyncError
from bcs_sync.fleet import presence, task_names
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.model.words import some_of
from bcs_sync.report.health import how_to_approve
from bcs_sync.report.scope import Tell
from workers.celery import app
from workers.outcomes import Outcome
from workers.runtime.auditing import CALLER_HEADER

_POLL_SECONDS = 0.1
_WORKER_PATIENCE_SECONDS = 10
# A request that no worker took in time is dropped, so that no approval lies in wait.
_EXPIRES_SECONDS = 60
_TIMEOUT_SECONDS = 3600
_ALIKE_LISTED_AT_MOST = 10


def _control_workers(servers: RedisServers) -> set[str]:
    return {each.name for each in presence.living(redis_client.connect(servers)) if task_names.CONTROL in each.queues}


def run_task(
    servers: RedisServers,
    name: str,
    arguments: dict[str, Any],
    reason: str | None,
    tell: Tell,
    meanwhile: Callable[[str], None],
) -> list[Outcome]:
    """While a worker runs the task, `meanwhile` is called with its id."""
    started = time.monotonic()
    while not (workers := _control_workers(servers)):
        if time.monotonic() - started > _WORKER_PATIENCE_SECONDS:
            raise SyncError("no worker serves control; start `bcs-sync up`, or `bcs-sync worker`")
        time.sleep(_POLL_SECONDS)
    arguments = arguments | {"reason": reason}
    headers = {CALLER_HEADER: local_caller(COMMAND)}
    task = app.send_task(name, kwargs=arguments, headers=headers, expires=_EXPIRES_SECONDS, ignore_result=False)
    sent = seen_at = time.monotonic()
    while not task.ready():
        waited, is_queued = time.monotonic() - sent, task.state == "PENDING"
        if is_queued and waited > _EXPIRES_SECONDS:
            raise SyncError(
                f"the control pool was too busy to begin within {_EXPIRES_SECONDS} s, so the request is dropped; "
                "see `bcs-sync status`, and try again"
            )
        if _control_workers(servers) & workers:
            seen_at = time.monotonic()
        # A starved worker drops off the list for a moment.
        if time.monotonic() - seen_at > _WORKER_PATIENCE_SECONDS or waited > _TIMEOUT_SECONDS:
            raise SyncError("no result came from the control pool; see `bcs-sync status`, and try again")
        if is_queued:
            tell("Waiting for a free worker of the control pool")
        else:
            meanwhile(task.id)
        time.sleep(_POLL_SECONDS)
    if not task.successful():
        raise SyncError(str(task.result))
    return list(task.result)


def print_outcomes(outcomes: list[Outcome], *, as_json: bool) -> int:
    """Returns the exit status."""
    if as_json:
        print_json(outcomes)
    else:
        for outcome in _alike_as_one(outcomes):
            _print(outcome)
    return 1 if any("error" in outcome or "skipped" in outcome for outcome in outcomes) else 0


def _alike_as_one(outcomes: list[Outcome]) -> list[Outcome]:
    """Hundreds of clusters with the same outcome would push the few others off the screen."""
    alike = defaultdict(list)
    for outcome in outcomes:
        alike[repr({name: value for name, value in outcome.items() if name != "cluster"})].append(outcome)
    # A held deletion has a command of its own for each cluster.
    large = [group for group in alike.values() if len(group) > _ALIKE_LISTED_AT_MOST and not group[0].get("held")]
    folded = {id(each) for group in large for each in group}
    return [
        *(group[0] | {"cluster": f"{some_of([each['cluster'] for each in group], 2)},"} for group in large),
        *(each for each in outcomes if id(each) not in folded),
    ]


def _print(outcome: Outcome) -> None:
    subject = " ".join(filter(None, (outcome["cluster"], outcome["target"])))
    if trouble := outcome.get("error") or outcome.get("skipped"):
        warn(f"{subject}: not done: {trouble}")
    else:
        say(f"{subject}: {outcome['summary']}")
    for action, addresses in outcome.get("repaired", {}).items():
        for address in addresses:
            say(f"  {action} {address}")
        if more := outcome[action] - len(addresses):
            say(f"  and {more:,} more to {action}")
    for warning in outcome.get("warnings", ()):
        warn(f"  Warning: {warning}")
    if outcome.get("unreadable"):
        say(f"  {outcome['unreadable']:,} unreadable, and left alone; `bcs-sync failed` names them")
    for kind, count in outcome.get("held", {}).items():
        say(f"  held: deletion of {count:,} of kind {kind}, because {outcome['held_because'][kind]}")
    if outcome.get("held") and not outcome["dry_run"]:
        say(f"  {how_to_approve(outcome['cluster'], outcome['target'], outcome['held'])}")
