"""`diff`: the plan, made straight from the source and the target. It needs neither Redis nor a fleet."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from bcs_sync import _logs
from bcs_sync._keys import kind_of, split_key
from bcs_sync.errors import SyncError
from bcs_sync.settings import Cluster, Settings
from console._output import print_json, print_table, say, warn
from console._scope import Scope, by_cluster, fresh_roster
from watcher._sources import read_once
from workers._plan import desire, make_plan
from workers._targets import TARGETS

_FIELDS = ("cluster", "target", "action", "kind", "namespace", "name")
_CLUSTERS_AT_ONCE = 4


@dataclass
class Comparison:
    differences: list[dict[str, str]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def diff(scope: Scope, *, as_json: bool) -> int:
    _logs.configure("diff")
    found = compare(scope)
    if as_json:
        print_json(found.differences)
    elif found.differences:
        print_table([name.upper() for name in _FIELDS], [list(row.values()) for row in found.differences])
        counts = Counter(row["action"] for row in found.differences)
        say("")
        say(", ".join(f"{counts[action]:,} to {action}" for action in ("create", "update", "delete")) + ".")
    elif not found.errors:
        say("No differences.")
    for line in found.skipped:
        warn(f"Not compared: {line}")
    for line in found.notes:
        warn(f"Note: {line}")
    for line in found.errors:
        warn(f"bcs-sync: {line}")
    return 2 if found.errors else 1 if found.differences else 0


def compare(scope: Scope) -> Comparison:
    settings, roster = scope.settings, fresh_roster(scope.settings)
    total = Comparison(errors=[f"paas-cc: {roster.error}"] if roster.error else [])
    pairs = scope.pairs(roster)
    with ThreadPoolExecutor(_CLUSTERS_AT_ONCE) as pool:
        for found in pool.map(lambda each: _compare_cluster(settings, *each), by_cluster(pairs)):
            total.differences += found.differences
            total.skipped += found.skipped
            total.errors += found.errors
            total.notes += found.notes
    return total


def _compare_cluster(settings: Settings, cluster: Cluster, names: list[str]) -> Comparison:
    try:
        kinds = {kind for name in names for kind in TARGETS[name].kinds_of(cluster)}
        objects, coverage, problems = read_once(settings, cluster, kinds)
    except SyncError as error:
        return Comparison(errors=[f"{cluster.id}: {error}"])
    found = Comparison(errors=[f"{cluster.id}: {reason}" for reason in sorted(set(coverage.incomplete.values()))])
    found.notes += [f"{cluster.id}: {problem}" for problem in problems]
    if coverage.rootless:
        found.notes += [f"{cluster.id}: {reason}; check the root" for reason in set(coverage.absent.values())]
    for name in names:
        subject = f"{cluster.id} {name}"
        try:
            target = TARGETS[name](settings, cluster)
            convert = target.converter(target.read_context())
            listing = dict(target.listing())
        except SyncError as error:
            found.errors.append(f"{subject}: {error}")
            continue
        desired = desire((each for each in objects.items() if kind_of(each[0]) in target.kinds), convert, {})
        found.skipped += [
            f"{subject}: {key}: {why}" for key, why in sorted((desired.unreadable | desired.duplicates).items())
        ]
        for action, addresses in vars(make_plan(desired, listing, coverage)).items():
            found.differences += [
                dict(zip(_FIELDS, (cluster.id, name, action, *split_key(address)), strict=True))
                for address in addresses
            ]
    return found
