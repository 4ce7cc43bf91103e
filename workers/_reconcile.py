"""Reconciliation: lists a target, plans, and marks what differs. It never writes to the target.

One plan runs per cluster and target, while syncs go on. The listing says nothing of an address
that a sync has sent since the plan began, so the ledger leaves those alone.
"""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict
from itertools import islice
from typing import Any

from bcs_sync._broker import Sender
from bcs_sync._clients.http import TargetError
from bcs_sync._keys import Key, kind_of
from bcs_sync._ledger.lease import KeptLease
from bcs_sync._ledger.planning import PlanLedger, Report
from bcs_sync._ledger.reading import LedgerView
from bcs_sync.errors import SyncError
from bcs_sync.settings import Settings
from workers._plan import Desired, Plan, Verdict, count_by_kind, desire, judge_deletions, make_plan
from workers._targets.base import Target

_log = logging.getLogger(__name__)

_SAMPLE = 100
# How long a manual run waits for a watcher that is not reading, and at most for anything.
_SOURCE_PATIENCE = 15
_PATIENCE = 600
_NOT_READ = {"skipped": "the source has not been read yet"}


def request_snapshots(settings: Settings, clusters: Iterable[str]) -> dict[str, int]:
    return {cluster: LedgerView(settings, cluster).request_snapshot() for cluster in clusters}


def require_one_holder(settings: Settings, pairs: Collection[tuple[str, str]]) -> None:
    holders = sorted({cluster for cluster, name in pairs if LedgerView(settings, cluster).target(name).held})
    if len(holders) > 1:
        raise SyncError(f"{' and '.join(holders)} hold deletions; approve one at a time with --cluster")


def refresh_context(target: Target) -> dict[str, Any]:
    ledger = PlanLedger(target.settings, target.cluster.id, target.name)
    ledger.set_context(target.read_context(), replan=True)
    return {}


def reconcile_if_due(target: Target, *, sender: Sender) -> dict[str, Any]:
    ledger = PlanLedger(target.settings, target.cluster.id, target.name)
    if not ledger.acquire(min_age=target.settings.reconcile_interval / 2):
        return {"skipped": "a plan is running, or ran a moment ago"}
    return _Reconciliation(target, ledger, sender, approved=set()).run()


def reconcile_now(
    target: Target, *, sender: Sender, asked_at: Mapping[str, int], allow_deletes: bool
) -> dict[str, Any]:
    cluster = target.cluster.id
    view, ledger = LedgerView(target.settings, cluster), PlanLedger(target.settings, cluster, target.name)
    # Read before the snapshot ends: approval covers what was shown, not what is found next.
    approved = ledger.members("held") if allow_deletes else set()

    def source_is_read() -> bool:
        source = view.source()
        trouble = source.error if source.leader else "no watcher is running; start `bcs-sync watch`"
        if trouble and source.now - asked_at[cluster] > _SOURCE_PATIENCE * 1000:
            raise SyncError(f"the source cannot be read: {trouble}")
        return source.is_read_since(asked_at[cluster])

    _wait_for(source_is_read, "a snapshot of the source")
    _wait_for(ledger.acquire, "the plan that is already running")
    return _Reconciliation(target, ledger, sender, approved=approved).run()


def _wait_for(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise SyncError(f"gave up after waiting {_PATIENCE} s for {what}")
        time.sleep(0.1)


class _Reconciliation:
    def __init__(self, target: Target, ledger: PlanLedger, sender: Sender, *, approved: set[Key]) -> None:
        self._target = target
        self._ledger = ledger
        self._sender = sender
        self._approved = approved
        self._view = LedgerView(target.settings, target.cluster.id)
        self._writes = not target.cluster.dry_run

    def run(self) -> dict[str, Any]:
        try:
            with KeptLease(self._ledger.renew):
                return self._plan()
        except TargetError as error:
            self._ledger.fail(str(error))
            raise
        finally:
            self._ledger.release()

    def _plan(self) -> dict[str, Any]:
        seeding = self._writes and not self._ledger.seeded
        if not seeding and not self._view.source().coverage:
            return _NOT_READ
        convert = self._target.converter(self._fresh_context())
        listing = dict(self._target.listing())
        drifted = self._ledger.adopt(listing) if self._writes else set()
        if seeding:
            self._ledger.finish_seeding(count_by_kind(listing))
            self._wake()
        if not (coverage := self._view.source().coverage):
            return _NOT_READ

        moved, kinds = self._ledger.moved(), self._target.kinds
        # Key to address, for the objects that the ledger keeps only because the guard said so.
        missing = {key: moved.get(key, key) for key in self._ledger.missing() if kind_of(key) in kinds}
        objects = ((key, content) for key, content in self._ledger.objects() if kind_of(key) in kinds)
        desired = desire((each for each in objects if each[0] not in missing), convert, moved)
        plan = make_plan(desired, listing, coverage, missing=missing.values())

        # In this order, since a finished deletion goes from the first set to the second.
        tombstones, touched = self._ledger.members("tombstones"), self._ledger.members("touched")
        deleting = tombstones | {moved[key] for key in tombstones & moved.keys()}
        held = self._ledger.members("held")
        suspects = held | set(missing.values())
        verdict = judge_deletions(
            set(plan.delete) - deleting - (touched - suspects),
            # Our own first writes must not dilute the share: after a mistyped root they could be many.
            totals=count_by_kind(listing) | self._ledger.baseline(),
            already_held=suspects,
            approved=self._approved,
            guard=self._target.settings.guard,
            coverage=coverage,
        )
        if self._writes:
            released = verdict.allowed | desired.digests.keys()
            self._ledger.forget_missing(key for key, address in missing.items() if address in released)
            self._ledger.bury(verdict.allowed)
            self._ledger.hold(verdict.held - held)
            self._ledger.unhold(key for key in held - verdict.held if kind_of(key) not in coverage.incomplete)
            self._mark(plan, desired, also=tombstones | moved.keys())
            self._wake()
        repaired = drifted & {*plan.create, *plan.update, *verdict.allowed} if not seeding else set()
        return self._finish(plan, verdict, desired, repaired=repaired)

    def _fresh_context(self) -> bytes:
        try:
            context = self._target.read_context()
        except TargetError:
            if (previous := self._ledger.context()) is None:
                raise
            return previous
        self._ledger.set_context(context, replan=False)
        return context

    def _mark(self, plan: Plan, desired: Desired, *, also: set[Key]) -> None:
        # A needless mark costs no write: the sync compares digests first.
        retried = self._ledger.failed() | desired.unreadable.keys()
        self._ledger.mark({*plan.create, *plan.update, *desired.moved} | retried | also)

    def _wake(self) -> None:
        for shard in self._ledger.shards_to_wake():
            self._sender.wake_shard(self._target.cluster.id, self._target.name, shard)

    def _finish(self, plan: Plan, verdict: Verdict, desired: Desired, *, repaired: set[Key]) -> dict[str, Any]:
        last = self._ledger.last_report()
        held = count_by_kind(verdict.held)
        reasons = last.held_because | verdict.reasons
        # In a dry run no sync meets the unreadable objects, so the plan must name them.
        skipped = desired.duplicates | ({} if self._writes else desired.unreadable)
        streaks = sorted(((last.repairs.get(key, 0) + 1, key) for key in repaired), reverse=True)
        report = Report(
            create=len(plan.create),
            update=len(plan.update),
            delete=len(verdict.allowed),
            held=held,
            held_because={kind: reasons.get(kind, "the source's last snapshot lacked too many") for kind in held},
            skipped=dict(islice(skipped.items(), _SAMPLE)),
            repairs={key: streak for streak, key in streaks[:_SAMPLE]},
        )
        self._ledger.finish(report)
        found = report.create or report.update or report.delete
        if (found and (self._writes or report != last)) or held != last.held:
            _log.info(
                "%s %s: %s%d to create, %d to update, %d to delete, %d held",
                *(self._target.cluster.id, self._target.name, "" if self._writes else "dry run: "),
                *(report.create, report.update, report.delete, len(verdict.held)),
            )
        outcome = asdict(report) | {"dry_run": not self._writes, "unreadable": len(desired.unreadable)}
        del outcome["skipped"], outcome["repairs"]
        return outcome
