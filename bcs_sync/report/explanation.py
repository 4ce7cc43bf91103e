"""One object's way from its source to each target, with a verdict on each record, for `explain` and the page."""

import shlex
from typing import Any, NamedTuple

from bcs_sync.api.target import Record
from bcs_sync.fleet import task_names
from bcs_sync.ledger.syncing import KEPT
from bcs_sync.logs import iso_time
from bcs_sync.model.findings import Finding, worded
from bcs_sync.model.keys import kind_of, shard_of, split_key
from bcs_sync.model.objects import reason_for, why_unreadable
from bcs_sync.model.selection import Selection
from bcs_sync.report.health import how_to_approve
from bcs_sync.report.object_facts import Facts, InLedger, InTarget, gather
from bcs_sync.report.scope import Scope, Tell
from bcs_sync.systems.kubernetes.settings import KubernetesCluster


def explanations(scope: Scope, selection: Selection, tell: Tell = lambda _: None) -> list[dict[str, Any]]:
    """One for each cluster that has the object. It reads the source and the targets. Raises SyncError if none has."""
    return [worded(_story(facts, scope)) for facts in gather(scope, selection, tell)]


def _story(facts: Facts, scope: Scope) -> dict[str, Any]:
    return {
        "cluster": facts.cluster.id,
        "key": facts.key,
        "source": _source(facts),
        "ledger": _ledger(facts),
        "shard": _shard(facts, scope),
        "masked": _masked(facts),
        "other_targets": _other_targets(facts, scope),
        "targets": [worded(_target(facts, name)) for name in facts.targets],
    }


def _shard(facts: Facts, scope: Scope) -> int:
    if facts.ledger:
        return next(iter(facts.ledger.traces.values())).shard
    return shard_of(facts.key, scope.redis_servers.shards)


def _target(facts: Facts, name: str) -> dict[str, Any]:
    found = facts.targets[name]
    reason, finding = verdict(facts, name)
    return {
        "target": name,
        "address": found.address,
        "in_sync": is_right(facts, found),
        "reason": reason,
        "verdict": finding,
        "written": _written(facts, name),
        "holds": _holds(facts, name),
        "fields": found.fields,
    }


def _masked(facts: Facts) -> list[str]:
    kind, namespace, _ = split_key(facts.key)
    return facts.cluster.masked_paths(kind, namespace) if isinstance(facts.cluster, KubernetesCluster) else []


def _other_targets(facts: Facts, scope: Scope) -> list[dict[str, Any]]:
    """Those that never get this object."""
    own, found = scope.installation.reader(facts.cluster).targets, []
    for name in () if scope.target else scope.installation.targets:
        if name not in facts.targets:
            why = Finding("kind-not-taken", kind=kind_of(facts.key)) if name in own else Finding("not-its-target")
            found.append(worded({"target": name, "reason": "not taken", "verdict": why}))
    return found


def _source(facts: Facts) -> Finding:
    if trouble := facts.source_error or why_unreadable(facts.content or b""):
        return Finding("cannot-be-read", error=trouble)
    if not facts.cluster.selects(facts.key):
        return Finding("source-leaves-out")
    if facts.content is None:
        return Finding("source-lacks", source=facts.cluster.source)
    return Finding("source-has", source=facts.cluster.source, count=len(facts.content))


def _ledger(facts: Facts) -> Finding:
    if not (ledger := facts.ledger):
        return Finding("cannot-be-read", error=facts.ledger_error)
    if ledger.content is None:
        holds = Finding("ledger-lacks")
    elif facts.source_error:
        holds = Finding("ledger-has-last")
    else:
        holds = Finding("ledger-has-same") if ledger.content == facts.content else Finding("ledger-has-other")
    if not (change := ledger.change):
        return holds
    return Finding("ledger-saw", holds=holds, action=change.action, when=_when(facts, change.time))


def _written(facts: Facts, name: str) -> Finding:
    if not facts.ledger:
        return Finding("unknown")
    trace = facts.ledger.traces[name]
    when = _when(facts, trace.written_at) if trace.written_at else None
    if trace.written is None:
        return Finding("written-nothing")
    if not trace.written:
        return Finding("written-unconfirmed-since", when=when) if when else Finding("written-unconfirmed")
    if trace.written.startswith(KEPT):
        return Finding("written-kept")
    version = _version(facts.targets[name].desired, trace.written)
    return Finding("written-at", version=version, when=when or Finding("found-by-listing"))


def _holds(facts: Facts, name: str) -> Finding:
    found = facts.targets[name]
    if found.error:
        return Finding("cannot-be-read", error=found.error)
    if not found.current:
        return Finding("no-record")
    digest = found.current.digest
    return _version(found.desired, digest) if found.desired else Finding("some-record", digest=digest[:8])


def _version(desired: Record | None, digest: str) -> Finding:
    if desired and desired.is_met_by(digest):
        return Finding("this-version", digest=digest[:8])
    return Finding("another-version", digest=digest[:8])


def _when(facts: Facts, time: int) -> Finding:
    now = facts.ledger.state.source.now if facts.ledger else time
    return Finding("at-time", time=iso_time(time / 1000), age=(now - time) / 1000)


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
    if unread := reason_for(facts.key, source.coverage.incomplete):  # reading one object may take fewer rights
        return Verdict("source unread", Finding("verdict-source-unread", error=unread))
    approval = how_to_approve(cluster, name, target.fingerprint)
    if facts.selected_content is None and trace.is_held:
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
