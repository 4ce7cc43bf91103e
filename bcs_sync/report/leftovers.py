"""Records that a cluster's earlier settings left in a target. Nothing deletes them but `retire`."""

from collections.abc import Iterator

from bcs_sync.fleet.roster import Roster, target_of
from bcs_sync.fleet.routes import kinds_in
from bcs_sync.model.findings import Finding
from bcs_sync.settings import Cluster, Settings


def leftovers(settings: Settings, roster: Roster, cluster: Cluster) -> dict[str, list[str]]:
    """The kinds that were once synced and are not now, by the target's variant. An empty list stands for all."""
    synced = {settings.variant_of(name): kinds_in(settings, [(cluster, name)]) for name in settings.targets_of(cluster)}
    remembered = roster.kinds.get(cluster.id, {})
    found = {
        variant: former
        for variant, kinds in remembered.items()
        if (former := [kind for kind in kinds if kind not in synced.get(variant, ())])
        and (settings.uses_embedded_store or not variant.endswith(".embedded"))
    }
    known = {*map(target_of, remembered), *settings.targets_of(cluster)}
    return found | {settings.variant_of(name): [] for name in roster.targets.get(cluster.id, ()) if name not in known}


def leftover_notes(settings: Settings, roster: Roster, cluster: Cluster) -> Iterator[Finding]:
    synced = {settings.variant_of(name) for name in settings.targets_of(cluster)}
    for variant, kinds in leftovers(settings, roster, cluster).items():
        target, _, api = variant.partition(".")
        if variant in synced:
            yield from (Finding("former-kind", cluster.id, target, kind=kind) for kind in kinds)
        elif api and api != "embedded":
            yield Finding("former-api", cluster.id, target, api=api)
        else:
            yield Finding("former-target", cluster.id, target)
