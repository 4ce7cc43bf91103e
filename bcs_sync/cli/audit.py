"""`audit`: who did what to the fleet."""

import sys
import time
from collections.abc import Mapping
from typing import Any

from bcs_sync.audit.entries import Query
from bcs_sync.audit.queries import alike_as_one, read_audit, unknown_names
from bcs_sync.cli.output import print_json, print_table, say, warn
from bcs_sync.fleet.resolving import Fleet
from bcs_sync.model.findings import Finding

_COLUMNS = ("time", "action", "cluster", "target", "actor", "origin", "reason")


def audit(fleet: Fleet, query: Query, *, as_json: bool) -> int:
    entries, errors = read_audit(fleet.redis_servers, fleet.installation.database, query)
    if as_json:
        print_json(entries)
    elif entries:
        shown = alike_as_one(entries) if sys.stdout.isatty() else entries  # grep must find every cluster
        rows = ([*(each[name] or "-" for name in _COLUMNS), _outcome(each["details"])] for each in shown)
        print_table([*map(str.upper, _COLUMNS), "OUTCOME"], rows)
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
    parts = [details.get("request", objects), f"not done: {trouble}" if trouble else details.get("summary")]
    for verb in ("deleted", "replaced"):
        if names := details.get(verb):
            more = f" and {len(names) - 1:,} more, which --json names" if names[1:] else ""
            parts.append(f"{verb} {names[0]}{more}")
    return "; ".join(filter(None, parts))
