"""Prints an object's way from its source to each target."""

from collections import defaultdict
from typing import Any

from bcs_sync import logs
from bcs_sync.cli.output import print_json, progress, say
from bcs_sync.model.selection import Selection
from bcs_sync.model.words import some_of
from bcs_sync.report.explanation import explanations
from bcs_sync.report.fields import describe
from bcs_sync.report.scope import Scope

_TOLD_IN_FULL = 3


def explain(scope: Scope, text: str, *, as_json: bool) -> int:
    logs.configure("explain")
    with progress("Connecting") as tell:
        stories = explanations(scope, Selection.parse(text), tell)
    if as_json:
        print_json(stories)
    elif len(stories) > _TOLD_IN_FULL:
        _print_by_reason(stories)
    else:
        for number, story in enumerate(stories):
            if number:
                say("")
            _print(story)
    return 0 if all(target["in_sync"] for story in stories for target in story["targets"]) else 1


def _print_by_reason(stories: list[dict[str, Any]]) -> None:
    """Some objects are in every cluster, such as its DNS server."""
    alike = defaultdict(list)
    for story in stories:
        for target in story["targets"]:
            alike[target["in_sync"], target["target"], target["reason"]].append((story["cluster"], target["verdict"]))
    say(f"{stories[0]['key']} in {len(stories):,} clusters", "bold")
    for (in_sync, name, reason), verdicts in sorted(alike.items()):
        say(f"{name}: {reason}, in {some_of([cluster for cluster, _ in verdicts])}", "green" if in_sync else "yellow")
        if (first := verdicts[0])[1] != reason:
            say(f"  {first[0]}: {first[1]}")
    if masked := sorted({path for story in stories for path in story["masked"]}):
        say(f"Masked in one cluster or more: {', '.join(masked)}")
    say("For its whole way in one cluster, add --cluster.")


def _print(story: dict[str, Any]) -> None:
    say(f"{story['key']} in {story['cluster']}", "bold")
    for part in ("source", "ledger", "shard"):
        say(f"  {part:9}{story[part]}")
    if story["masked"]:
        say(f"  {'masked':9}{', '.join(story['masked'])}: removed before the ledger, so no target gets that")
    for target in story["targets"]:
        say("")
        say(f"{target['target']}: {target['verdict']}", "green" if target["in_sync"] else "yellow")
        for part in ("address", "written", "holds") if target["address"] != story["key"] else ("written", "holds"):
            say(f"  {part:9}{target[part]}")
        for line in describe(target["fields"]) if target["fields"] else ():
            say(f"    {line}")
    for target in story["other_targets"]:
        say("")
        say(f"{target['target']}: {target['verdict']}")
