"""`reconcile`, `resync`, `retry`, `pause`, `resume` and `trust`."""

import time
from collections import deque
from dataclasses import asdict
from typing import Any

from redis import RedisError

from bcs_sync.cli.control_pool import print_outcomes, run_task
from bcs_sync.cli.output import progress
from bcs_sync.errors import SyncError
from bcs_sync.fleet import task_names
from bcs_sync.fleet.resolving import Fleet
from bcs_sync.fleet.routes import Pair, kinds_in
from bcs_sync.ledger.inspecting import Inspector
from bcs_sync.ledger.planning import Journal
from bcs_sync.ledger.reading import LedgerView
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.model.selection import Selection
from bcs_sync.report.observe import naming_redis_errors
from bcs_sync.report.scope import Scope, Tell
from bcs_sync.settings.loading import require_work
from workers import operations
from workers.outcomes import Outcome
from workers.reconcile.launch import approvals

_POLL_SECONDS = 0.1
_STALLED_SECONDS = 15
_PAIRS_IN_A_POLL = 10


def reconcile(scope: Scope, *, allow_deletes: bool, at_most: int | None, reason: str | None, as_json: bool) -> int:
    if at_most is not None and not allow_deletes:
        raise SyncError("--at-most limits an approval, so it needs --allow-deletes")
    arguments: dict[str, Any] = {"cluster": scope.cluster, "target": scope.target}
    with (
        naming_redis_errors(scope.redis_servers),
        progress("Reading the source and listing the targets") as tell,
    ):
        pairs = [route.pair for route in scope.live_routes()]
        if allow_deletes:
            # What is held while the request waits for a worker has not been shown to anyone.
            most_held = max(map(len, approvals(scope.redis_servers, pairs, at_most=at_most).values()), default=0)
            arguments |= {"allow_deletes": True, "at_most": most_held}
        count = _PlanCount(scope.redis_servers, pairs, tell)
        outcomes = run_task(scope.redis_servers, task_names.RECONCILE_TASK, arguments, reason, tell, count.poll)
    return print_outcomes(outcomes, as_json=as_json)


def queue_again(task: str, scope: Scope, text: str | None, *, wait: bool, reason: str | None, as_json: bool) -> int:
    """`resync` or `retry`."""
    servers = scope.redis_servers
    with naming_redis_errors(servers), progress("Asking the control pool") as tell:
        selection = Selection.parse(text).among(kinds_in(scope.live_routes()))
        arguments = {"cluster": scope.cluster, "target": scope.target, **asdict(selection)}
        outcomes = run_task(servers, task, arguments, reason, tell, lambda _: tell("Queueing the objects"))
        for outcome in outcomes:
            if wait and outcome.get("queued"):
                outcome |= _follow(servers, outcome, selection, tell)
    return print_outcomes(outcomes, as_json=as_json)


def pause_or_resume(
    fleet: Fleet, cluster: str | None, target: str | None, *, paused: bool, reason: str | None, as_json: bool
) -> int:
    """The tasks' own functions, run here: stopping writes must not depend on a free control worker."""
    doing = "Pausing, and waiting for writes that have begun" if paused else "Resuming"
    with naming_redis_errors(fleet.redis_servers), progress(doing):
        if not operations.former_pairs(fleet, cluster, target):
            require_work(fleet.settings)
            Scope(fleet, cluster, target).live_routes()  # refuses an unknown name
        outcomes = (operations.pause if paused else operations.resume)(cluster, target, reason)
    return print_outcomes(outcomes, as_json=as_json)


def trust(scope: Scope, *, reason: str | None, as_json: bool) -> int:
    with naming_redis_errors(scope.redis_servers):
        scope.live_routes()  # refuses an unknown name
        outcomes = operations.trust(scope.cluster or "", reason)
    return print_outcomes(outcomes, as_json=as_json)


class _PlanCount:
    """Tells for how many targets the journal has a task's outcome. It reads a few at a time, to spare Redis."""

    def __init__(self, servers: RedisServers, pairs: list[Pair], tell: Tell) -> None:
        self._servers, self._tell, self._total, self._waiting = servers, tell, len(pairs), deque(pairs)

    def poll(self, task_id: str) -> None:
        for _ in range(min(_PAIRS_IN_A_POLL, len(self._waiting))):
            if not self._is_done(pair := self._waiting.popleft(), task_id):
                self._waiting.append(pair)
        self._tell(f"Reconciling: {self._total - len(self._waiting):,} of {self._total:,} targets done")

    def _is_done(self, pair: Pair, task_id: str) -> bool:
        try:
            return any(each.outcome.get("task_id") == task_id for each in Journal(self._servers, *pair).entries())
        except (SyncError, RedisError):
            return False  # its outcome will say why


def _follow(servers: RedisServers, outcome: Outcome, selection: Selection, tell: Tell) -> Outcome:
    """Waits until all that is queued now has been tried, or until the queue stands still."""
    cluster, name = outcome["cluster"], outcome["target"]
    view = LedgerView(servers, cluster)
    queued_by = moved_at = view.source().now
    oldest = 0.0
    while (target := view.target(name)).pending:
        now = view.source().now
        if (head := now - target.lag * 1000) > queued_by:
            break
        if head > oldest + 100 or (target.written_at or 0) > moved_at:
            oldest, moved_at = head, now
        reason = "it is paused" if target.paused_at else target.down or target.throttled or target.standby_reason
        if reason or now - moved_at > _STALLED_SECONDS * 1000:
            return {"error": f"{outcome['summary']}, but they wait: {reason or 'see `bcs-sync status`'}"}
        tell(f"{cluster} {name}: {target.pending:,} pending")
        time.sleep(_POLL_SECONDS)
    failures = Inspector(servers, cluster).failures(name)
    if failed := [key for key in failures if selection.matches(key)]:
        cause = f"{failed[0]}: {failures[failed[0]].error}"
        return {"error": f"{len(failed):,} of {outcome['queued']:,} failed, such as {cause}; see `bcs-sync failed`"}
    return {"summary": f"{outcome['queued']:,} done"}
