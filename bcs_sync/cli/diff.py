"""`diff`: the plan, made straight from the source and the target. It needs neither Redis nor a fleet."""

from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from bcs_sync import logs
from bcs_sync.api.target import Target
from bcs_sync.cli.output import print_json, progress, say, table, warn
from bcs_sync.errors import SyncError
from bcs_sync.fleet.routes import kinds_in, open_target
from bcs_sync.fleet.sources import read_once
from bcs_sync.model.keys import Key, kind_of, split_key
from bcs_sync.model.objects import Coverage
from bcs_sync.report.fields import Field, describe, differing_fields
from bcs_sync.report.scope import Scope, by_cluster, fresh_roster
from bcs_sync.settings import Cluster, Settings
from workers.reconcile.plan import Listing, describe_unread, desire, make_plan, replacements, unread_kinds

_COLUMNS = ("cluster", "target", "action", "kind", "namespace", "name")
_STYLES = {"create": "green", "update": "yellow", "delete": "red"}
_CLUSTERS_AT_ONCE = 4


@dataclass
class Comparison:
    differences: list[dict[str, Any]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def diff(scope: Scope, *, as_json: bool, brief: bool) -> int:
    logs.configure("diff")
    with progress("Connecting") as tell:
        found = compare(scope, tell)
    if as_json:
        print_json([{name: row[name] for name in row if name != "fields" or not brief} for row in found.differences])
    elif found.differences:
        _print(found.differences, brief=brief)
    elif not found.errors:
        say("No differences.")
    for line in found.skipped:
        warn(f"Not compared: {line}")
    for line in found.notes:
        warn(f"Note: {line}")
    for line in found.errors:
        warn(f"bcs-sync: {line}")
    return 2 if found.errors else 1 if found.differences else 0


def _print(rows: list[dict[str, Any]], *, brief: bool) -> None:
    heading, *lines = table([name.upper() for name in _COLUMNS], ([row[name] for name in _COLUMNS] for row in rows))
    say(heading, "bold")
    for row, line in zip(rows, lines, strict=True):
        say(line + _replacement_note(row), _STYLES[row["action"]])
        has_details = row.get("fields") if "along_with" in row else "fields" in row
        for detail in describe(row["fields"]) if has_details and not brief else ():
            say(f"    {detail}")
    counts = Counter(row["action"] for row in rows)
    say("")
    say(", ".join(f"{counts[action]:,} to {action}" for action in _STYLES) + ".")
    if replaced := sum("replaces" in row for row in rows):
        say(f"{replaced:,} of the updates delete a record and make it again. The guard counts them as deletions.")


def _replacement_note(row: dict[str, Any]) -> str:
    if "along_with" in row:
        return f"  (replaces the record, along with {row['along_with']})"
    return "  (replaces the record)" if "replaces" in row else ""


def compare(scope: Scope, tell: Callable[[str], None] = lambda _: None) -> Comparison:
    settings, roster = scope.settings, fresh_roster(scope.settings)
    total = Comparison(errors=[f"paas-cc: {roster.error}"] if roster.error else [])
    pairs = scope.pairs(roster)
    with ThreadPoolExecutor(_CLUSTERS_AT_ONCE) as pool:
        for found in pool.map(lambda each: _compare_cluster(settings, each[0], each[1], tell), by_cluster(pairs)):
            total.differences += found.differences
            total.skipped += found.skipped
            total.errors += found.errors
            total.notes += found.notes
    return total


def _compare_cluster(settings: Settings, cluster: Cluster, names: list[str], tell: Callable[[str], None]) -> Comparison:
    kinds = kinds_in(settings, [(cluster, name) for name in names])
    try:
        objects, coverage, problems = read_once(
            settings, cluster, kinds, lambda count: tell(f"Reading {cluster.id}: {count:,} objects")
        )
    except SyncError as error:
        return Comparison(errors=[f"{cluster.id}: {error}"])
    unread = unread_kinds(kinds, coverage, problems)
    found = Comparison(errors=[f"{cluster.id}: {describe_unread(unread)}"] if unread else [])
    found.notes += [f"{cluster.id}: {problem}" for problem in problems if problem not in unread.values()]
    if coverage.rootless:
        found.notes += [f"{cluster.id}: {reason}; check the root" for reason in set(coverage.absent.values())]
    for name in names:
        tell(f"Comparing {len(objects):,} objects of {cluster.id} with {name}")
        try:
            _compare_target(open_target(settings, cluster, name), objects, coverage, found)
        except SyncError as error:
            found.errors.append(f"{cluster.id} {name}: {error}")
    return found


def _compare_target(target: Target, objects: Mapping[Key, bytes], coverage: Coverage, found: Comparison) -> None:
    convert = target.converter(target.read_context())
    desired = desire(
        (each for each in objects.items() if kind_of(each[0]) in target.kinds), convert, {}, target.ruling_kind
    )
    listing = Listing()
    fields: dict[Key, list[Field]] = {}
    for record in target.records():
        address = record.address
        listing.add(record)
        if desired.digests.get(address, record.digest) != record.digest:
            key = desired.owners.get(address, address)
            fields[address] = differing_fields(target, record, convert(key, objects[key]))
    subject = (target.cluster.id, target.name)
    skipped = sorted((desired.unreadable | desired.duplicates | desired.remarks).items())
    found.skipped += [f"{' '.join(subject)}: {key}: {why}" for key, why in skipped]
    plan = make_plan(desired, listing.digests, target.covered(coverage))
    replaced = replacements(plan, desired, listing)
    goes_with = {each: parent for parent, below in replaced.items() for each in below.difference(plan.delete)}
    for action, addresses in (vars(plan) | {"update": sorted({*plan.update, *goes_with})}).items():
        for address in addresses:
            row: dict[str, Any] = dict(zip(_COLUMNS, (*subject, action, *split_key(address)), strict=True))
            if action == "update":
                row["fields"] = fields.get(address, [])
            if address in replaced or address in goes_with:
                row["replaces"] = True
            if address in goes_with:
                row["along_with"] = goes_with[address]
            found.differences.append(row)
