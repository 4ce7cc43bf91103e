"""What a reconciliation tells its caller: counts, a sentence and some addresses. Pure."""

from collections.abc import Mapping, Set
from heapq import nsmallest
from typing import Any

from bcs_sync.ledger.planning import PlanReport
from bcs_sync.model.keys import Key
from workers.reconcile.plan import describe_unread
from workers.reconcile.repairs import Repairs

_NAMED = 20  # addresses of each action


def describe_outcome(
    report: PlanReport,
    repairs: Repairs,
    *,
    found: Set[Key],
    unreadable: int,
    unread: Mapping[str, str],
    is_dry_run: bool,
) -> dict[str, Any]:
    """The addresses in `found` are named first. `unread` gives a reason for each kind that was not compared."""
    counts = {name: getattr(report, name) for name in ("create", "update", "delete", "held", "held_because")}
    counts |= {"replace": len(repairs.replace), "dry_run": is_dry_run, "unreadable": unreadable}
    repaired = {
        action: nsmallest(_NAMED, addresses, key=lambda address: (address not in found, address))
        for action, addresses in repairs.by_action().items()
    }
    outcome: dict[str, Any] = {"summary": _summary(counts), **counts, "repaired": repaired}
    if unread:
        summary = f"of the other kinds, {outcome['summary'].replace('in sync', 'nothing to repair')}"
        outcome |= {"unread": dict(unread), "summary": summary, "error": f"{describe_unread(unread)}; {summary}"}
    return outcome


def _summary(counts: Mapping[str, Any]) -> str:
    actions = [f"{counts[action]:,} to {action}" for action in ("create", "update", "delete") if counts[action]]
    summary = ", ".join(actions) or ("nothing to repair" if counts["held"] or counts["unreadable"] else "in sync")
    if counts["replace"]:
        summary += f"; {counts['replace']:,} of the updates delete a record and make it again"
    return f"{summary} (a dry run: nothing is written)" if counts["dry_run"] else summary
