"""What a running fleet must do to become another. It follows from the Effect of each key that differs. Pure."""

from collections.abc import Set
from typing import NamedTuple

from bcs_sync.api import Cluster
from bcs_sync.api.table import Effect, values_with
from bcs_sync.fleet.resolving import Fleet
from bcs_sync.fleet.routes import Pair, ReaderSpec, Route
from bcs_sync.model.findings import Finding
from bcs_sync.settings.plugins import AUTOSCALER


class Changes(NamedTuple):
    """The first three are to be closed, and opened anew if the new fleet has them too."""

    readers: Set[str]
    targets: Set[Pair]
    autoscalers: Set[str]
    to_plan: Set[Pair]  # the routes whose records may have to change
    summary: Finding  # for the log and the audit log


def changes(old: Fleet, new: Fleet) -> Changes:
    def differs(effect: Effect) -> bool:
        return values_with(old.settings, effect) != values_with(new.settings, effect)

    for_all = differs(Effect.RESNAPSHOT)
    for_site = for_all or differs(Effect.REOPEN)
    stopped = {
        name
        for name, before in old.readers.items()
        if not (after := new.readers.get(name))
        or (for_site if after.source.reads_site else for_all)
        or (before is not after and _of_reader(before) != _of_reader(after))
    }
    kept = {pair: (before, new.routes[pair]) for pair, before in old.routes.items() if pair in new.routes}
    to_plan = {
        pair for pair, (before, after) in kept.items() if before is not after and _of_route(before) != _of_route(after)
    }
    closed = set(old.routes) if for_site else (old.routes.keys() - kept) | to_plan
    scaled = {each.cluster.id: _of_autoscaler(each) for each in (() if for_site else new.autoscaled())}
    unscaled = {each.cluster.id for each in old.autoscaled() if _of_autoscaler(each) != scaled.get(each.cluster.id)}
    return Changes(stopped, closed, unscaled, to_plan, _summary(old, new))


def _summary(old: Fleet, new: Fleet) -> Finding:
    before, after = dict(old.settings), dict(new.settings)
    kept = ((name, old.readers[name], each) for name, each in new.readers.items() if name in old.readers)
    changed = [key for key in before | after if key != "clusters" and before.get(key) != after.get(key)]
    changed += [name for name, was, now in kept if was is not now and was.cluster != now.cluster]
    parts = [
        Finding("settings-added", names=[name for name in new.readers if name not in old.readers]),
        Finding("settings-changed", names=changed),
        Finding("settings-unsynced", names=[name for name in new.refused if name not in old.refused]),
        Finding("settings-removed", names=sorted(set(old.ids) - set(new.ids))),
    ]
    parts = [each for each in parts if each.values["names"]]
    return Finding("all-of", parts=parts) if parts else Finding("settings-rearranged")


def _of_reader(reader: ReaderSpec) -> list[object]:
    variants = [route.variant for route in reader.routes.values()]
    return [_of_cluster(reader.cluster, Effect.RESNAPSHOT), reader.interests, variants]


def _of_route(route: Route) -> list[object]:
    effects = Effect.REOPEN, Effect.RESNAPSHOT
    table = route.table and values_with(route.table, *effects)
    return [_of_cluster(route.cluster, *effects), route.cluster.awaits_listing, route.kinds, route.variant, table]


def _of_autoscaler(reader: ReaderSpec) -> list[object]:
    return [_of_cluster(reader.cluster, Effect.RESNAPSHOT), reader.installation.site.table(AUTOSCALER)]


def _of_cluster(cluster: Cluster, *effects: Effect) -> list[object]:
    """A key that is left out may mean something else than its default does when it is written."""
    values = values_with(cluster, *effects)
    return [values, cluster.model_fields_set & values.keys(), cluster.found_kinds]
