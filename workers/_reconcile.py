"""Reconciliation: lists a target, plans, and marks what differs. It never writes to the target.

One plan runs per cluster and target, while syncs go on. The listing says nothing of an address
that a sync has sent since the plan began, so the ledger leaves those alone.
"""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict
from itertools import islice
from typing import Any, NamedTuple

from bcs_sync._broker import Sender
from bcs_sync._clients.http import TargetError
from bcs_sync._keys import Key, kind_of
from bcs_sync._kinds import origin_of
from bcs_sync._ledger.base import Fenced
from bcs_sync._ledger.lease import KeptLease
from bcs_sync._ledger.planning import PlanLedger, Report
from bcs_sync._ledger.reading import LedgerView
from bcs_sync._objects import Coverage
from bcs_sync.errors import SyncError
from bcs_sync.settings import Settings
from workers._outcomes import Pair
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


def approvals(settings: Settings, pairs: Collection[Pair], *, at_most: int | None) -> dict[Pair, set[Key]]:
    """The deletions that are held at this moment. Approval covers these, and none that is found later."""
    held = {pair: PlanLedger(settings, *pair).members("held") for pair in pairs}
    if len(holders := sorted({cluster for (cluster, _), keys in held.items() if keys})) > 1:
        raise SyncError(f"{' and '.join(holders)} hold deletions; approve one at a time with --cluster")
    for (cluster, target), keys in held.items():
        if at_most is not None and len(keys) > at_most:
            raise SyncError(
                f"{cluster} {target} now holds {len(keys):,} deletions, more than the {at_most:,} approved; "
                "nothing was deleted. Review them again with `bcs-sync diff`"
            )
    return held


def refresh_context(target: Target) -> dict[str, Any]:
    ledger = PlanLedger(target.settings, target.cluster.id, target.name)
    _read_context(target, ledger, replan=True)
    return {}


def _read_context(target: Target, ledger: PlanLedger, *, replan: bool) -> bytes | None:
    try:
        context = target.read_context()
    except TargetError as error:
        ledger.fail_context(str(error))
        raise
    if context is not None:
        ledger.set_context(context, replan=replan)
    return context


def reconcile_if_due(target: Target, *, sender: Sender) -> dict[str, Any]:
    ledger = PlanLedger(target.settings, target.cluster.id, target.name)
    try:
        if not ledger.acquire(min_age=target.settings.reconcile_interval / 2):
            return {"skipped": "a plan is running, or ran a moment ago"}
    except Fenced as reason:
        return {"skipped": str(reason)}
    return _Reconciliation(target, ledger, sender, approved=set()).run()


def reconcile_now(
    target: Target, *, sender: Sender, asked_at: Mapping[str, int], approved: Mapping[Pair, set[Key]]
) -> dict[str, Any]:
    cluster = target.cluster.id
    ledger = PlanLedger(target.settings, cluster, target.name)
    await_snapshot(LedgerView(target.settings, cluster), asked_at[cluster])
    _wait_for(ledger.acquire, "the plan that is already running")
    return _Reconciliation(target, ledger, sender, approved=approved.get((cluster, target.name), set())).run()


def await_snapshot(view: LedgerView, asked_at: int) -> None:
    def is_read() -> bool:
        source = view.source()
        trouble = source.error if source.leader else "no watcher is running; start `bcs-sync watch`"
        if trouble and source.now - asked_at > _SOURCE_PATIENCE * 1000:
            raise SyncError(f"the source cannot be read: {trouble}")
        return source.is_read_since(asked_at)

    _wait_for(is_read, "a snapshot of the source")


def _wait_for(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise SyncError(f"gave up after waiting {_PATIENCE} s for {what}")
        time.sleep(0.1)


class _Findings(NamedTuple):
    desired: Desired
    plan: Plan
    verdict: Verdict
    # Key to address, for the objects that the ledger keeps only because the guard said so.
    missing: dict[Key, Key]
    held_before: set[Key]
    retried: set[Key]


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
        context = self._fresh_context()
        listing = dict(self._target.listing())
        drifted = self._ledger.adopt(listing) if self._writes else set()
        if seeding:
            self._ledger.finish_seeding(count_by_kind(listing))
            self._wake()
        if not (coverage := self._view.source().coverage):
            return _NOT_READ

        coverage = self._target.covered(coverage)
        found = self._compare(context, listing, coverage)
        doubted = found.verdict.held | (found.desired.untouchable & listing.keys())
        keeping = self._target.context_for_doubts(doubted) if self._writes else None
        if keeping is not None:
            self._ledger.set_doubted(doubted if keeping else ())
            if keeping != (context or b""):
                self._ledger.set_context(keeping, replan=False)
                found = self._compare(keeping, listing, coverage)
                found.retried.update(filter(origin_of, found.desired.digests))
        if self._writes:
            self._apply(found, coverage)
            unlisted = (key for key, address in found.missing.items() if address not in listing)
            self._ledger.forget_missing(unlisted, unless_in=self._target.settings.targets_of(self._target.cluster))
        repaired = drifted & {*found.plan.create, *found.plan.update, *found.verdict.allowed} if not seeding else set()
        outcome = self._finish(found.plan, found.verdict, found.desired, repaired=repaired)
        self._wake()
        return outcome

    def _fresh_context(self) -> bytes | None:
        previous = self._ledger.context()
        try:
            return _read_context(self._target, self._ledger, replan=False) or previous
        except TargetError:
            if previous is None:
                raise
            return previous

    def _compare(self, context: bytes | None, listing: Mapping[Key, str], coverage: Coverage) -> _Findings:
        moved, kinds = self._ledger.moved(), self._target.kinds
        missing = {key: moved.get(key, key) for key in self._ledger.missing() if kind_of(key) in kinds}
        objects = (each for each in self._ledger.objects() if kind_of(each[0]) in kinds and each[0] not in missing)
        desired = desire(objects, self._target.converter(context), moved, ruling_kind := self._target.ruling_kind)
        for key, address in missing.items():
            # An object that is held keeps its record from the next in line, too.
            if kind_of(key) == ruling_kind and kind_of(desired.owners.get(address, key)) != ruling_kind:
                desired.digests.pop(address, None)
                desired.vacant.discard(address)
        plan = make_plan(desired, listing, coverage)

        # In this order, since a finished deletion goes from the first set to the second.
        tombstones, touched = self._ledger.members("tombstones"), self._ledger.members("touched")
        deleting = tombstones | {moved[key] for key in tombstones & moved.keys()}
        held = self._ledger.members("held")
        suspects = held | set(missing.values())
        verdict = judge_deletions(
            set(plan.delete) - desired.vacant - deleting - (touched - suspects),
            # Our own first writes must not dilute the share: after a mistyped root they could be many.
            totals=count_by_kind(listing) | self._ledger.baseline(),
            already_held=suspects,
            approved=self._approved,
            guard=self._target.settings.guard,
            coverage=coverage,
        )
        retried = tombstones | moved.keys() | self._ledger.failed() | desired.unreadable.keys()
        return _Findings(desired, plan, verdict, missing, held, retried)

    def _apply(self, found: _Findings, coverage: Coverage) -> None:
        desired, plan, verdict, missing, held_before, retried = found
        released = verdict.allowed | desired.digests.keys() | desired.vacant
        self._ledger.forget_missing(key for key, address in missing.items() if address in released)
        self._ledger.bury(verdict.allowed)
        self._ledger.hold(verdict.held - held_before)
        self._ledger.unhold(key for key in held_before - verdict.held if kind_of(key) not in coverage.incomplete)
        # A needless mark costs no write: the sync compares digests first.
        self._ledger.mark(
            {*plan.create, *plan.update, *desired.moved, *desired.vacant.intersection(plan.delete)} | retried
        )

    def _wake(self) -> None:
        for shard in self._ledger.shards_to_wake():
            self._sender.wake_shard(self._target.cluster.id, self._target.name, shard)

    def _finish(self, plan: Plan, verdict: Verdict, desired: Desired, *, repaired: set[Key]) -> dict[str, Any]:
        last = self._ledger.last_report()
        held = count_by_kind(verdict.held)
        reasons = last.held_because | verdict.reasons
        # In a dry run no sync meets the unreadable objects, so the plan must name them.
        skipped = desired.duplicates | desired.remarks | ({} if self._writes else desired.unreadable)
        streaks = sorted(((last.repairs.get(key, 0) + 1, key) for key in repaired), reverse=True)
        report = Report(
            create=len(plan.create),
            update=len(plan.update),
            delete=len(verdict.allowed | desired.vacant.intersection(plan.delete)),
            held=held,
            held_because={kind: reasons.get(kind, "the source's last snapshot lacked too many") for kind in held},
            skipped=dict(islice(skipped.items(), _SAMPLE)),
            repairs={key: streak for streak, key in streaks[:_SAMPLE]},
        )
        self._ledger.finish(report, writes=self._writes)
        found = report.create or report.update or report.delete
        if (found and (self._writes or report != last)) or held != last.held:
            _log.info(
                "%s %s: %s%d to create, %d to update, %d to delete, %d held",
                *(self._target.cluster.id, self._target.name, "" if self._writes else "dry run: "),
                *(report.create, report.update, report.delete, len(verdict.held)),
            )
        outcome = asdict(report) | {"dry_run": not self._writes, "unreadable": len(desired.unreadable)}
        del outcome["skipped"], outcome["repairs"]
        return {"summary": _summary(outcome), **outcome}


def _summary(outcome: Mapping[str, Any]) -> str:
    counts = [f"{outcome[action]:,} to {action}" for action in ("create", "update", "delete") if outcome[action]]
    ending = " (a dry run: nothing is written)" if outcome["dry_run"] else ""
    return f"{', '.join(counts) or ('nothing to repair' if outcome['held'] else 'in sync')}{ending}"
