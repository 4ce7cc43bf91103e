"""Records that a cluster's earlier settings left in a target. Nothing deletes them but `retire`."""

from collections.abc import Iterator, Mapping

from bcs_sync.fleet.roster import Roster, target_of
from bcs_sync.fleet.routes import kinds_in
from bcs_sync.report.unkept import describe_counts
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


def leftover_notes(settings: Settings, roster: Roster, cluster: Cluster) -> Iterator[str]:
    synced = {settings.variant_of(name) for name in settings.targets_of(cluster)}
    for variant, kinds in leftovers(settings, roster, cluster).items():
        target = target_of(variant)
        if variant in synced:
            for kind in kinds:
                advice = f"see `bcs-sync retire {cluster.id} --kind {kind} --target {target}`"
                yield f"{cluster.id} {target}: {kind} is no longer synced, and its records remain; {advice}"
        else:
            yield (
                f"{cluster.id} is no longer synced to {_describe_variant(variant)}, and its records remain there; "
                f"see `bcs-sync retire {cluster.id} --target {target}`"
            )


def _describe_variant(variant: str) -> str:
    target, _, api = variant.partition(".")
    return f"the {api} API of {target}" if api and api != "embedded" else target


def describe_unselected(cluster: str, target: str, by_kind: Mapping[str, int]) -> str:
    counts = describe_counts(by_kind)
    advice = f"see `bcs-sync retire {cluster} --unselected --target {target}`"
    return f"{cluster} {target}: records outside the selection remain, and are not kept current ({counts}); {advice}"
