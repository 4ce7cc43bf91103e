"""One object's way from its source to each target, as JSON, for `explain` and the page."""

from typing import Any

from bcs_sync.api.target import Record
from bcs_sync.ledger.syncing import KEPT
from bcs_sync.logs import iso_time
from bcs_sync.model.findings import Finding, worded
from bcs_sync.model.keys import kind_of, shard_of, split_key
from bcs_sync.model.objects import why_unreadable
from bcs_sync.model.selection import Selection
from bcs_sync.report.object_facts import Facts, gather
from bcs_sync.report.progress import Tell
from bcs_sync.report.scope import Scope
from bcs_sync.report.verdicts import is_right, verdict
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
    elif ledger.is_missing or facts.source_error:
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
