"""Pure judgement of the facts: is a record right, and if not, why and what to do."""

import shlex
from typing import NamedTuple

from bcs_sync.fleet import task_names
from bcs_sync.model.findings import Finding
from bcs_sync.report.health import how_to_approve
from bcs_sync.report.object_facts import Facts, InLedger, InTarget


class Verdict(NamedTuple):
    reason: str  # a word or two, for programs. docs/commands.md lists them.
    finding: Finding


def is_right(facts: Facts, found: InTarget) -> bool:
    if facts.source_error or found.error or found.unconvertible:
        return False
    if found.is_unselected or not (found.current or found.desired):
        return True
    return bool(found.current and found.desired and found.desired.is_met_by(found.current.digest))


def verdict(facts: Facts, name: str) -> Verdict:
    found, ledger = facts.targets[name], facts.ledger
    if found.is_unselected:
        why = Finding("outside-by-rule", rule=facts.left_out_by) if facts.left_out_by else Finding("outside-selection")
        return Verdict("filtered", Finding("record-outside", facts.cluster.id, why=why) if found.current else why)
    if is_right(facts, found):
        return _why_right(facts, found)
    if found.unconvertible:
        return Verdict("unconvertible", Finding("verdict-unconvertible", error=found.unconvertible))
    if facts.source_error:
        return Verdict("source unread", Finding("verdict-source-down"))
    if found.error:
        return Verdict("target unread", Finding("verdict-target-unread", None, name))
    if facts.cluster.dry_run:
        return Verdict("dry run", Finding("verdict-dry-run"))
    if not ledger:
        return Verdict("no fleet", Finding("verdict-no-fleet"))
    return _why_stale(facts, ledger, name)


def _why_right(facts: Facts, found: InTarget) -> Verdict:
    if found.desired:
        return Verdict("in sync", Finding("in-sync"))
    if facts.content is None:
        return Verdict("gone", Finding("verdict-gone"))
    reason = found.no_record_because or Finding("no-record-wanted")
    return Verdict("not wanted", Finding("verdict-not-wanted", reason=reason))


def _why_stale(facts: Facts, ledger: InLedger, name: str) -> Verdict:
    cluster, trace, target = facts.cluster.id, ledger.traces[name], ledger.state.targets[name]
    source, found = ledger.state.source, facts.targets[name]
    if not source.leader:
        return Verdict("no watcher", Finding("verdict-no-watcher"))
    if not source.coverage:
        error = source.error or Finding("still-reading")
        return Verdict("source unread", Finding("verdict-source-unread", error=error))
    approval = how_to_approve(cluster, name, target.held)
    if facts.selected_content is None and (trace.is_held or ledger.is_missing):
        return Verdict("held", Finding("verdict-held", approval=approval))
    if trace.is_replacement_held:
        return Verdict("held", Finding("verdict-replacement-held", approval=approval))
    if ledger.content != facts.selected_content:
        return Verdict("ledger differs", Finding("verdict-ledger-differs", cluster, name))
    if target.paused_at:
        return Verdict("paused", Finding("verdict-paused", cluster, name))
    if not target.has_turn:
        reason = target.standby_reason or Finding("watcher-stalled")
        return Verdict("standing by", Finding("verdict-standing-by", reason=reason))
    if trace.due or trace.is_taken:
        return _why_waiting(facts, ledger, name)
    if not target.planned:
        return Verdict("not reconciled", Finding("verdict-not-reconciled"))
    if found.desired is None:
        return Verdict("surplus", Finding("verdict-surplus", cluster, name))
    if found.current and found.current.identity in found.desired.alternatives:
        return Verdict("inherited", Finding("verdict-inherited"))
    cause = Finding("changed-by-another") if found.desired.is_met_by(trace.written) else Finding("converted-otherwise")
    return Verdict("drifted", Finding("verdict-drifted", cluster, name, cause=cause, key=shlex.quote(facts.key)))


def _why_waiting(facts: Facts, ledger: InLedger, name: str) -> Verdict:
    target, trace = ledger.state.targets[name], ledger.traces[name]
    queue = task_names.shard_queue(name, trace.shard)
    if not any(queue in process.queues for process in ledger.fleet.processes):
        return Verdict("no worker", Finding("verdict-no-worker", None, name, queue=queue))
    if trouble := target.down or target.throttled or (not target.planned and target.plan_error):
        return Verdict("target down", Finding("verdict-target-down", None, name, error=trouble))
    waited = (ledger.state.source.now - (trace.due or 0)) / 1000
    if failure := trace.failure:
        when = Finding("next-try-now") if trace.is_taken else Finding("next-try-in", wait=-waited)
        retry = f"bcs-sync retry {shlex.quote(facts.key)} --cluster {facts.cluster.id} --target {name}"
        failing = Finding("verdict-failing", count=failure.attempts, error=failure.error, when=when, retry=retry)
        return Verdict("failing", failing)
    if trace.is_taken:
        return Verdict("queued", Finding("verdict-sending"))
    return Verdict("queued", Finding("verdict-queued", age=waited, queue=queue, count=trace.ahead))
