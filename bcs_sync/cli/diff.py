"""`diff`: prints what differs between the sources and their targets."""

from collections import Counter, defaultdict
from typing import Any

from bcs_sync import logs
from bcs_sync.cli.output import print_json, progress, say, table, warn
from bcs_sync.local.stopped_store import readable_store
from bcs_sync.model.findings import Finding, Text
from bcs_sync.report.comparison import COLUMNS, Comparison, compare
from bcs_sync.report.fields import describe
from bcs_sync.report.scope import Scope

_STYLES = {"create": "green", "update": "yellow", "delete": "red"}


def diff(scope: Scope, *, as_json: bool, brief: bool) -> int:
    logs.configure("diff")
    with progress("Connecting") as tell, readable_store(scope.installation) as store:
        found = compare(scope, tell, store=store)
    if store:
        found.notes.append(Finding("compared-with-embedded"))
    has_unkept = any(each.unkept for each in found.summaries.values())
    if as_json:
        print_json([{name: row[name] for name in row if name != "fields" or not brief} for row in found.differences])
    elif found.differences:
        _print(found.differences, brief=brief)
    elif not found.errors:
        say("No differences in what is synced." if has_unkept else "No differences.")
    for line in found.skipped:
        warn(f"Not compared: {line}")
    for line in found.notes:
        warn(f"Note: {line}")
    for line in _alike_as_one(found.errors):
        warn(f"bcs-sync: {line}")
    if not as_json and (found.is_before_first_start or has_unkept):
        _print_summaries(found)
    for line in found.warnings:
        (warn if as_json else say)(f"Warning: {line}. Check its address before you run `bcs-sync trust`.")
    if found.errors:
        return 2
    return 1 if found.differences else 0


def _print_summaries(found: Comparison) -> None:
    for target, summary in found.summaries.items():
        say("")
        say(f"Summary for {target}{', without what could not be read' if found.errors else ''}", "bold")
        for line in summary.lines():
            say(f"  {line}")


def _alike_as_one(errors: list[Finding]) -> list[Finding]:
    """An outage has the same cause in every cluster."""
    places: dict[Text, list[str]] = defaultdict(list)
    for each in errors:
        places[each.values["error"]] += each.values["places"]
    return [Finding("failed-in", places=alike, error=error) for error, alike in places.items()]


def _print(rows: list[dict[str, Any]], *, brief: bool) -> None:
    heading, *lines = table([name.upper() for name in COLUMNS], ([row[name] for name in COLUMNS] for row in rows))
    say(heading, "bold")
    for row, line in zip(rows, lines, strict=True):
        say(line + _replacement_note(row), _STYLES[row["action"]])
        only_goes_along = "along_with" in row and not row.get("fields")
        if "fields" in row and not (brief or only_goes_along):
            for detail in describe(row["fields"]):
                say(f"    {detail}")
    counts = Counter(row["action"] for row in rows if "stays" not in row)
    say("")
    say(", ".join(f"{counts[action]:,} to {action}" for action in _STYLES) + ".")
    if replaced := sum("replaces" in row for row in rows):
        say(f"{replaced:,} of the updates delete a record and make it again. The guard counts them as deletions.")


def _replacement_note(row: dict[str, Any]) -> str:
    if "stays" in row:
        return "  (inherited, so it stays until its object changes)"
    if "along_with" in row:
        return f"  (replaces the record, along with {row['along_with']})"
    return "  (replaces the record)" if "replaces" in row else ""
