"""`audit`: who did what to the fleet."""

import sys
import time
from collections.abc import Mapping
from typing import Any

from bcs_sync.audit.entries import Query
from bcs_sync.audit.queries import alike_as_one, read_audit, unknown_names
from bcs_sync.cli.output import print_json, say, table, warn
from bcs_sync.fleet.resolving import Fleet
from bcs_sync.model.findings import Finding

_COLUMNS = ("time", "action", "cluster", "target", "actor", "origin", "reason")
# The details that list records, each with what is printed before a name.
_NAMING = {"deleted": "deleted ", "replaced": "replaced ", "waiting": "waiting ", "names": ""}


def audit(fleet: Fleet, query: Query, *, with_names: bool, as_json: bool) -> int:
    entries, errors = read_audit(fleet.redis_servers, fleet.installation.database, query)
    if as_json:
        print_json(entries)
    elif entries:
        shown = alike_as_one(entries) if sys.stdout.isatty() else entries  # grep must find every cluster
        rows = ([*(each[name] or "-" for name in _COLUMNS), _outcome(each["details"])] for each in shown)
        heading, *lines = table([*map(str.upper, _COLUMNS), "OUTCOME"], rows)
        say(heading, "bold")
        for entry, line in zip(shown, lines, strict=True):
            say(line)
            for field, verb in _NAMING.items() if with_names else ():
                for name in entry["details"].get(field, ()):
                    say(f"  {verb}{name}")
    elif not errors:
        say("No entries.")
    for note in unknown_names(query, entries, fleet.ids, fleet.installation.pausable):
        warn(f"Note: {note}")
    days = fleet.installation.database.audit_keep_days
    if query.since is not None and query.since < time.time() - days * 86_400:
        warn(f"Note: {Finding('audit-retention', days=days)}")
    for error in errors:
        warn(f"bcs-sync: {error}")
    return 1 if errors else 0


def _outcome(details: Mapping[str, Any]) -> str:
    objects = "/".join(details[name] for name in ("kind", "namespace", "name") if name in details)
    trouble = details.get("error") or details.get("skipped")
    summary = details.get("summary")  # if it is the error too, it tells what was written and what waits
    parts = [details.get("request", objects), summary if trouble in (None, summary) else f"not done: {trouble}"]
    for field, verb in _NAMING.items():
        if names := details.get(field):
            more = f" and {len(names) - 1:,} more, which --names lists" if names[1:] else ""
            parts.append(f"{verb}{names[0]}{more}")
    return "; ".join(filter(None, parts))
