"""What a reconciliation tells its caller: counts, a sentence and some addresses. Pure."""

from collections.abc import Mapping, Set
from heapq import nsmallest
from typing import Any

from bcs_sync.ledger.planning import PlanReport
from bcs_sync.model.findings import Finding, Text
from bcs_sync.model.holds import causes_by_kind
from bcs_sync.model.keys import Key
from workers.reconcile.plan import count_by_kind, describe_unread
from workers.reconcile.repairs import Repairs

_NAMED = 20  # addresses of each action


def describe_outcome(
    report: PlanReport,
    repairs: Repairs,
    *,
    found: Set[Key],
    unreadable: int,
    unread: Mapping[str, Text],
    is_dry_run: bool,
) -> dict[str, Any]:
    """The addresses in `found` are named first. `unread` gives a reason for each kind that was not compared."""
    counts = {name: getattr(report, name) for name in ("create", "update", "delete")}
    counts |= {"held": count_by_kind(repairs.holds), "held_because": causes_by_kind(repairs.holds)}
    counts |= {"replace": len(repairs.replace), "dry_run": is_dry_run, "unreadable": unreadable}
    repaired = {
        action: nsmallest(_NAMED, addresses, key=lambda address: (address not in found, address))
        for action, addresses in repairs.by_action().items()
    }
    if not unread:
        return {"summary": _summary(counts, is_whole=True), **counts, "repaired": repaired}
    summary = Finding("of-other-kinds", summary=_summary(counts, is_whole=False))
    error = Finding("errors", error=[describe_unread(unread), summary])
    return {"summary": summary, **counts, "repaired": repaired, "unread": dict(unread), "error": error}


def _summary(counts: Mapping[str, Any], *, is_whole: bool) -> Finding:
    actions = [
        Finding("to-create", count=counts["create"]),
        Finding("to-update", count=counts["update"]),
        Finding("to-delete", count=counts["delete"]),
    ]
    if actions := [each for each in actions if each.values["count"]]:
        summary = Finding("actions", actions=actions)
    elif is_whole and not (counts["held"] or counts["unreadable"]):
        summary = Finding("in-sync")
    else:
        summary = Finding("nothing-to-repair")
    if counts["replace"]:
        summary = Finding("with-replacements", summary=summary, count=counts["replace"])
    return Finding("as-dry-run", summary=summary) if counts["dry_run"] else summary
