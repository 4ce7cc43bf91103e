"""Sends a task to the control pool, and waits for its outcomes."""

import time
from collections.abc import Callable
from typing import Any

from bcs_sync.audit.entries import COMMAND, local_caller
from bcs_sync.errors import SyncError
from bcs_sync.fleet import presence, task_names
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.report.progress import Tell
from workers.celery import app
from workers.outcomes import Outcome
from workers.runtime.auditing import CALLER_HEADER

_POLL_SECONDS = 0.1
_WORKER_PATIENCE_SECONDS = 10
# A request that no worker took in time is dropped, so that no approval lies in wait.
_EXPIRES_SECONDS = 60
_TIMEOUT_SECONDS = 3600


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
