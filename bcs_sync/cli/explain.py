"""Words the facts, and prints them."""

from typing import Any

from bcs_sync import logs
from bcs_sync.cli.output import print_json, progress, say
from bcs_sync.logs import iso_time
from bcs_sync.model.keys import shard_of
from bcs_sync.model.objects import why_unreadable
from bcs_sync.model.selection import Selection
from bcs_sync.model.words import ago
from bcs_sync.report.fields import describe
from bcs_sync.report.object_facts import Facts, gather
from bcs_sync.report.scope import Scope
from bcs_sync.report.staleness import is_right, verdict


def explain(scope: Scope, text: str, *, as_json: bool) -> int:
    logs.configure("explain")
    with progress("Connecting") as tell:
        stories = [_story(facts, scope.settings.shards) for facts in gather(scope, Selection.parse(text), tell)]
    if as_json:
        print_json(stories)
    else:
        for number, story in enumerate(stories):
            if number:
                say("")
            _print(story)
    return 0 if all(target["in_sync"] for story in stories for target in story["targets"]) else 1


def _story(facts: Facts, shards: int) -> dict[str, Any]:
    return {
        "cluster": facts.cluster.id,
        "key": facts.key,
        "source": _source(facts),
        "ledger": _ledger(facts),
        "shard": next(iter(facts.ledger.traces.values())).shard if facts.ledger else shard_of(facts.key, shards),
        "targets": [
            {
                "target": name,
                "address": found.address,
                "in_sync": is_right(facts, found),
                "verdict": verdict(facts, name),
                "written": _written(facts, name),
                "holds": _holds(facts, name),
                "fields": found.fields,
            }
            for name, found in facts.targets.items()
        ],
    }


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
    trace, wanted = facts.ledger.traces[name], facts.targets[name].wanted
    if trace.written is None:
        return "nothing"
    if not trace.written:
        return "unconfirmed" + (f"; last confirmed {_when(facts, trace.written_at)}" if trace.written_at else "")
    version = "this version" if wanted and wanted.is_met_by(trace.written) else "another version"
    when = _when(facts, trace.written_at) if trace.written_at else "which a listing found already there"
    return f"{version} (digest {trace.written[:8]}), {when}"


def _holds(facts: Facts, name: str) -> str:
    found = facts.targets[name]
    if found.error:
        return f"cannot be read: {found.error}"
    if not found.held:
        return "no record"
    version = "this version" if found.wanted and found.wanted.is_met_by(found.held.digest) else "another version"
    return f"{version if found.wanted else 'a record'} (digest {found.held.digest[:8]})"


def _when(facts: Facts, time: int) -> str:
    now = facts.ledger.state.source.now if facts.ledger else time
    return f"at {iso_time(time / 1000)}, {ago((now - time) / 1000)}"


def _print(story: dict[str, Any]) -> None:
    say(f"{story['key']} in {story['cluster']}", "bold")
    for part in ("source", "ledger", "shard"):
        say(f"  {part:9}{story[part]}")
    for target in story["targets"]:
        say("")
        say(f"{target['target']}: {target['verdict']}", "green" if target["in_sync"] else "yellow")
        for part in ("address", "written", "holds") if target["address"] != story["key"] else ("written", "holds"):
            say(f"  {part:9}{target[part]}")
        for line in describe(target["fields"]) if target["fields"] else ():
            say(f"    {line}")
