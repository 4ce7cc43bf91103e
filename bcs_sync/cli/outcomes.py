"""Prints what came of an operator's request, for each cluster and target."""

from collections import defaultdict

from bcs_sync.cli.output import print_json, say, warn
from bcs_sync.model.words import some_of
from bcs_sync.report.health import how_to_approve
from workers.outcomes import Outcome

_ALIKE_LISTED_AT_MOST = 10


def print_outcomes(outcomes: list[Outcome], *, as_json: bool) -> int:
    """Returns the exit status."""
    if as_json:
        print_json(outcomes)
    else:
        for outcome in _alike_as_one(outcomes):
            _print(outcome)
    return 1 if any("error" in outcome or "skipped" in outcome for outcome in outcomes) else 0


def _alike_as_one(outcomes: list[Outcome]) -> list[Outcome]:
    """Hundreds of clusters with the same outcome would push the few others off the screen."""
    alike = defaultdict(list)
    for outcome in outcomes:
        alike[repr({name: value for name, value in outcome.items() if name != "cluster"})].append(outcome)
    # A held deletion has a command of its own for each cluster.
    large = [group for group in alike.values() if len(group) > _ALIKE_LISTED_AT_MOST and not group[0].get("held")]
    folded = {id(each) for group in large for each in group}
    return [
        *(group[0] | {"cluster": f"{some_of([each['cluster'] for each in group], 2)},"} for group in large),
        *(each for each in outcomes if id(each) not in folded),
    ]


def _print(outcome: Outcome) -> None:
    subject = " ".join(filter(None, (outcome["cluster"], outcome["target"])))
    if trouble := outcome.get("error") or outcome.get("skipped"):
        warn(f"{subject}: not done: {trouble}")
    else:
        say(f"{subject}: {outcome['summary']}")
    for action, addresses in outcome.get("repaired", {}).items():
        for address in addresses:
            say(f"  {action} {address}")
        if more := outcome[action] - len(addresses):
            say(f"  and {more:,} more to {action}")
    for warning in outcome.get("warnings", ()):
        warn(f"  Warning: {warning}")
    if outcome.get("unreadable"):
        say(f"  {outcome['unreadable']:,} unreadable, and left alone; `bcs-sync failed` names them")
    for kind, count in outcome.get("held", {}).items():
        say(f"  held: deletion of {count:,} of kind {kind}, because {outcome['held_because'][kind]}")
    if outcome.get("held") and not outcome["dry_run"]:
        say(f"  {how_to_approve(outcome['cluster'], outcome['target'], outcome['held'])}")
