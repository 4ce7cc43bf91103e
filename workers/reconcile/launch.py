"""What surrounds a reconciliation: its schedule, or an operator's request and approval, and the journal."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import orjson
from redis import RedisError

from bcs_sync.api.target import digest_of
from bcs_sync.errors import SyncError
from bcs_sync.fleet.broker import Sender
from bcs_sync.fleet.memory_store import ClusterMemoryStore
from bcs_sync.fleet.routes import Pair, Route
from bcs_sync.fleet.targets import OpenTarget
from bcs_sync.ledger.base import Fenced
from bcs_sync.ledger.planning import Journal, PlanLedger
from bcs_sync.ledger.reading import LedgerView
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.logs import describe_fault
from bcs_sync.model.findings import Finding, text_of, to_json, worded
from workers.reconcile.approval import Approval
from workers.reconcile.outcome import once_written
from workers.reconcile.reconciliation import Reconciliation

# How long a manual run waits for a watcher that is not reading, and at most for anything.
_SOURCE_PATIENCE_SECONDS = 15
_PATIENCE_SECONDS = 600
_ERROR_LENGTH = 1000


def request_snapshots(servers: RedisServers, clusters: Iterable[str]) -> dict[str, int]:
    """A cluster whose ledger cannot be used is left out. Its own outcome then says why."""
    asked_at = {}
    for cluster in clusters:
        with suppress(SyncError):
            asked_at[cluster] = LedgerView(servers, cluster).request_snapshot()
    return asked_at


def reconcile_if_due(target: OpenTarget, *, sender: Sender, memory: ClusterMemoryStore | None = None) -> dict[str, Any]:
    ledger = PlanLedger(target.redis_servers, *target.pair, one_shard=target.spec.one_shard)
    try:
        if not ledger.acquire(min_age=target.installation.reconcile_interval / 2):
            return {"skipped": "a plan is running, or ran a moment ago"}
    except Fenced as reason:
        return {"skipped": str(reason)}
    run = Reconciliation(target, ledger, sender, approved=set(), memory=memory)
    journal = _JournalWriter(target, is_manual=False)
    with journal.noting_errors():
        outcome = run.run()
    journal.note(outcome, has_news=run.has_news)
    return outcome


def reconcile_now(
    target: OpenTarget,
    *,
    sender: Sender,
    asked_at: Mapping[str, int],
    approvals: Mapping[Pair, Approval],
    task_id: str | None = None,
) -> dict[str, Any]:
    cluster = target.cluster.id
    ledger = PlanLedger(target.redis_servers, cluster, target.name, one_shard=target.spec.one_shard)
    journal = _JournalWriter(target, is_manual=True, task_id=task_id)
    with journal.noting_errors():
        await_snapshot(LedgerView(target.redis_servers, cluster), asked_at.get(cluster, 0))
        _wait_for(ledger.acquire, Finding("running-plan"))
    approval = approvals[target.pair]
    run = Reconciliation(target, ledger, sender, approved=set(approval.keys), is_manual=True)
    with journal.noting_errors():
        try:
            outcome = run.run()
        finally:
            if run.applied:  # an error may yet hide what became of them
                approval.note(run.applied, {*approval.keys, *run.applied.by_action()["delete"]})
        if run.applied:
            outcome = once_written(target, ledger, outcome, run.applied, approval)
    journal.note(outcome, has_news=run.has_news)
    return outcome


def await_snapshot(view: LedgerView, asked_at: int) -> None:
    def is_read() -> bool:
        source = view.source()
        trouble = source.error if source.leader else Finding("no-watcher-runs")
        if trouble and source.now - asked_at > _SOURCE_PATIENCE_SECONDS * 1000:
            raise SyncError(Finding("source-unreadable", error=trouble))
        return source.is_read_since(asked_at)

    _wait_for(is_read, Finding("source-snapshot"))


def _wait_for(condition: Callable[[], bool], what: Finding) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise SyncError(Finding("gave-up", seconds=_PATIENCE_SECONDS, what=what))
        time.sleep(0.1)


class _JournalWriter:
    """The journal keeps each reconciliation that an operator asked for, and routine ones with news."""

    def __init__(self, route: Route, *, is_manual: bool, task_id: str | None = None) -> None:
        self._journal = Journal(route.redis_servers, *route.pair)
        self._is_manual, self._task_id = is_manual, task_id

    def note(self, outcome: Mapping[str, Any], *, has_news: bool) -> None:
        if self._is_manual or has_news or "error" in outcome:
            with suppress(SyncError, RedisError):  # the outcome matters more than its record
                self._journal.note(self._entry(worded(outcome)), sameness=self._sameness(outcome))

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except RedisError:
            raise
        except Exception as error:
            # A routine plan that was fenced off has not failed: another one follows.
            if self._is_manual or not isinstance(error, Fenced):
                cause = (
                    text_of(error)
                    if isinstance(error, SyncError)
                    else Finding("planning-raised", error=describe_fault(error))
                )
                self.note({"error": cause}, has_news=True)
            raise

    def _entry(self, outcome: Mapping[str, Any]) -> dict[str, Any]:
        entry = {**outcome, "manual": self._is_manual, "task_id": self._task_id}
        return entry | {"error": entry["error"][:_ERROR_LENGTH]} if "error" in entry else entry

    def _sameness(self, outcome: Mapping[str, Any]) -> str | None:
        if self._is_manual:
            return None
        if "summary" not in outcome:
            return "failed"  # an outage words itself differently from try to try
        return digest_of(orjson.dumps(to_json(outcome), option=orjson.OPT_SORT_KEYS))
