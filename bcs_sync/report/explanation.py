"""One object's way from its source to each target, as JSON, for `explain` and the page."""

from typing import Any

from bcs_sync.ledger.syncing import KEPT
from bcs_sync.logs import iso_time
from bcs_sync.model.keys import kind_of, shard_of, split_key
from bcs_sync.model.objects import why_unreadable
from bcs_sync.model.selection import Selection
from bcs_sync.model.words import ago
from bcs_sync.report.object_facts import Facts, gather
from bcs_sync.report.progress import Tell
from bcs_sync.report.scope import Scope
from bcs_sync.report.verdicts import is_right, verdict
from bcs_sync.systems.kubernetes.settings import KubernetesCluster


def explanations(scope: Scope, selection: Selection, tell: Tell = lambda _: None) -> list[dict[str, Any]]:
    """One for each cluster that has the object. It reads the source and the targets. Raises SyncError if none has."""
    return [_story(facts, scope) for facts in gather(scope, selection, tell)]


def _story(facts: Facts, scope: Scope) -> dict[str, Any]:
    return {
        "cluster": facts.cluster.id,
        "key": facts.key,
        "source": _source(facts),
        "ledger": _ledger(facts),
        "shard": _shard(facts, scope),
        "masked": _masked(facts),
        "other_targets": _other_targets(facts, scope),
        "targets": [_target(facts, name) for name in facts.targets],
    }


def _shard(facts: Facts, scope: Scope) -> int:
    if facts.ledger:
        return next(iter(facts.ledger.traces.values())).shard
    return shard_of(facts.key, scope.settings.shards)


def _target(facts: Facts, name: str) -> dict[str, Any]:
    found = facts.targets[name]
    reason, text = verdict(facts, name)
    return {
        "target": name,
        "address": found.address,
        "in_sync": is_right(facts, found),
        "reason": reason,
        "verdict": text,
        "written": _written(facts, name),
        "holds": _holds(facts, name),
        "fields": found.fields,
    }


def _masked(facts: Facts) -> list[str]:
    kind, namespace, _ = split_key(facts.key)
    return facts.cluster.masked_paths(kind, namespace) if isinstance(facts.cluster, KubernetesCluster) else []


def _other_targets(facts: Facts, scope: Scope) -> list[dict[str, str]]:
    """Those that never get this object."""
    own, found = scope.settings.targets_of(facts.cluster), []
    for name in () if scope.target else scope.settings.target_names:
        if name not in facts.targets:
            why = f"it takes no {kind_of(facts.key)}" if name in own else "it is no target of this cluster"
            found.append({"target": name, "reason": "not taken", "verdict": f"not synced, since {why}"})
    return found


def _source(facts: Facts) -> str:
    if trouble := facts.source_error or why_unreadable(facts.content or b""):
        return f"cannot be read: {trouble}"
    if not facts.cluster.selects(facts.key):
        return "is not read, since the settings leave out its namespace or its name"
    found = "does not exist" if facts.content is None else f"exists, with {len(facts.content):,} bytes,"
    return f"{found} in {facts.cluster.source}"


def _ledger(facts: Facts) -> str:
    if not (ledger := facts.ledger):
        return f"cannot be read: {facts.ledger_error}"
    if ledger.content is None:
        holds = "does not have it"
    elif ledger.is_missing or facts.source_error:
        holds = "has its last known version"
    else:
        holds = "has the same version" if ledger.content == facts.content else "has another version"
    return f"{holds}; saw its {ledger.change.action} {_when(facts, ledger.change.time)}" if ledger.change else holds


def _written(facts: Facts, name: str) -> str:
    if not facts.ledger:
        return "unknown"
    trace, desired = facts.ledger.traces[name], facts.targets[name].desired
    if trace.written is None:
        return "nothing"
    if not trace.written:
        return "unconfirmed" + (f"; last confirmed {_when(facts, trace.written_at)}" if trace.written_at else "")
    if trace.written.startswith(KEPT):
        return "nothing, since the record that is there may stay"
    version = "this version" if desired and desired.is_met_by(trace.written) else "another version"
    when = _when(facts, trace.written_at) if trace.written_at else "which a listing found already there"
    return f"{version} (digest {trace.written[:8]}), {when}"


def _holds(facts: Facts, name: str) -> str:
    found = facts.targets[name]
    if found.error:
        return f"cannot be read: {found.error}"
    if not found.current:
        return "no record"
    version = "this version" if found.desired and found.desired.is_met_by(found.current.digest) else "another version"
    return f"{version if found.desired else 'a record'} (digest {found.current.digest[:8]})"


def _when(facts: Facts, time: int) -> str:
    now = facts.ledger.state.source.now if facts.ledger else time
    return f"at {iso_time(time / 1000)}, {ago((now - time) / 1000)}"
