"""Pure judgement of the facts: is a record right, and if not, why and what to do."""

import shlex
from typing import NamedTuple

from bcs_sync.fleet import task_names
from bcs_sync.ledger.inspecting import Trace
from bcs_sync.model.words import duration
from bcs_sync.report.health import how_to_approve
from bcs_sync.report.object_facts import Facts, InLedger, InTarget


class Verdict(NamedTuple):
    reason: str  # a word or two, for programs. docs/commands.md lists them.
    text: str


def is_right(facts: Facts, found: InTarget) -> bool:
    if facts.source_error or found.error or found.unconvertible:
        return False
    if found.is_unselected or not (found.current or found.desired):
        return True
    return bool(found.current and found.desired and found.desired.is_met_by(found.current.digest))


def verdict(facts: Facts, name: str) -> Verdict:
    found, ledger = facts.targets[name], facts.ledger
    if found.is_unselected:
        rule = f": {facts.left_out_by}" if facts.left_out_by else ""
        record = f"; for its record, see `bcs-sync retire {facts.cluster.id} --unselected`" if found.current else ""
        return Verdict("filtered", f"not synced, since it lies outside the cluster's selection{rule}{record}")
    if is_right(facts, found):
        return _why_right(facts, found)
    if found.unconvertible:
        return Verdict("unconvertible", f"left as it is, since the object cannot be converted: {found.unconvertible}")
    if facts.source_error:
        return Verdict("source unread", "unknown, since the source cannot be read; see `bcs-sync check`")
    if found.error:
        return Verdict("target unread", f"unknown, since {name} cannot be read; changes wait until it can")
    if facts.cluster.dry_run:
        return Verdict("dry run", "left as it is, since this cluster is a dry run")
    if not ledger:
        return Verdict("no fleet", "stale, and no fleet can be reached to put it right")
    return _why_stale(facts, ledger, name)


def _why_right(facts: Facts, found: InTarget) -> Verdict:
    if found.desired:
        return Verdict("in sync", "in sync")
    if facts.content is None:
        return Verdict("gone", "in sync, with no record, since the object does not exist")
    because = found.no_record_because or "the target wants none for such an object"
    return Verdict("not wanted", f"in sync, with no record, since {because}")


def _why_stale(facts: Facts, ledger: InLedger, name: str) -> Verdict:
    cluster, trace, target = facts.cluster.id, ledger.traces[name], ledger.state.targets[name]
    source, found = ledger.state.source, facts.targets[name]
    narrowing = f"--cluster {cluster} --target {name}"
    if not source.leader:
        return Verdict("no watcher", "stale, since no watcher reads this cluster; start `bcs-sync watch`")
    if not source.coverage:
        return Verdict(
            "source unread",
            f"stale, since the watcher has not read the source: {source.error or 'it is still reading'}",
        )
    if facts.selected_content is None and (trace.is_held or ledger.is_missing):
        return Verdict("held", f"its deletion is held by the guard. {how_to_approve(cluster, name, target.held)}")
    if trace.is_replacement_held:
        return Verdict(
            "held",
            f"it would be deleted and made again, which the guard holds. {how_to_approve(cluster, name, target.held)}",
        )
    if ledger.content != facts.selected_content:
        return Verdict(
            "ledger differs", f"the ledger has another version. If that lasts, run `bcs-sync reconcile {narrowing}`"
        )
    if target.paused_at:
        return Verdict("paused", f"waits, since {name} is paused; run `bcs-sync resume {narrowing}`")
    if not target.has_turn:
        return Verdict(
            "standing by",
            f"waits, since it is not our turn to write: {target.standby_reason or 'the watcher has stalled'}",
        )
    if trace.due or trace.is_taken:
        return _why_waiting(ledger, name, trace, retry=f"bcs-sync retry {shlex.quote(facts.key)} {narrowing}")
    if not target.planned:
        return Verdict("not reconciled", "waits for the first reconciliation; see `bcs-sync status`")
    if found.desired is None:
        return Verdict(
            "surplus",
            f"the record is surplus, and the next reconciliation deletes it; run `bcs-sync reconcile {narrowing}`",
        )
    if found.current and found.current.identity in found.desired.alternatives:
        return Verdict("inherited", "stale, since the record is inherited; it keeps its id until the object changes")
    cause = "something else changed the record"
    if not found.desired.is_met_by(trace.written):
        cause = "the fleet converts it differently, with other settings or an older topology"
    resync = f"bcs-sync resync {shlex.quote(facts.key)} {narrowing}"
    return Verdict("drifted", f"stale, since {cause}. The next reconciliation repairs it; or run `{resync}`")


def _why_waiting(ledger: InLedger, name: str, trace: Trace, *, retry: str) -> Verdict:
    target, queue = ledger.state.targets[name], task_names.shard_queue(name, trace.shard)
    if not any(queue in process.queues for process in ledger.fleet.processes):
        return Verdict("no worker", f"waits, since no worker serves {queue}; start `bcs-sync worker --target {name}`")
    if trouble := target.down or target.throttled or (not target.planned and target.plan_error):
        return Verdict("target down", f"waits for {name}: {trouble}")
    waited = (ledger.state.source.now - (trace.due or 0)) / 1000
    if failure := trace.failure:
        when = "is under way" if trace.is_taken else f"is in {duration(-waited)}"
        return Verdict(
            "failing", f"failed {failure.attempts} times: {failure.error}. The next try {when}; or run `{retry}`"
        )
    if trace.is_taken:
        return Verdict("queued", "a worker is sending it now")
    return Verdict("queued", f"has waited {duration(waited)} in queue {queue}, behind {trace.ahead:,} others")
