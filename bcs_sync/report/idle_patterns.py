"""Settings that have no effect, since no cluster has the kinds that they name."""

from collections.abc import Iterable, Iterator

from bcs_sync.settings import Cluster
from bcs_sync.settings.idle import covers_any, kinds_read, may_be_found
from bcs_sync.systems.kubernetes.kinds import entry_of


def idle_patterns(clusters: Iterable[Cluster]) -> list[str]:
    clusters = list(clusters)
    return [*_unmatched_patterns(clusters), *_keys_for_unfound_kinds(clusters)]


def _keys_for_unfound_kinds(clusters: list[Cluster]) -> Iterator[str]:
    given, used = set(), set()
    for cluster in clusters:
        read = kinds_read(cluster)
        masks = [mask for mask in cluster.masks if not (mask.exact or covers_any(mask, cluster))]
        entries = {
            *(("label_selectors", kind) for kind in cluster.label_selectors),
            *(("masks", entry_of(mask.kind).kind) for mask in masks),
            *(("custom_workloads", kind) for kind in cluster.custom_workloads),
        }
        used |= {(key, kind) for key, kind in entries if kind.lower() in read}
        given |= {(key, kind) for key, kind in entries if may_be_found(cluster, kind)}
    for key, kind in sorted(given - used):
        yield f"{key}: no cluster syncs {kind}, so that entry has no effect"


def _unmatched_patterns(clusters: list[Cluster]) -> list[str]:
    """Those that have matched no kind in any cluster. One may be misspelt, or wait for a definition."""
    given, matched = set(), set()
    for cluster in clusters:
        for text in (each for each in (*(cluster.kinds or ()), *cluster.extra_kinds) if entry_of(each).is_pattern):
            given.add(text)
            versions = ((kind, each.rpartition("/")) for kind, each in cluster.found_kinds.items())
            if any(entry_of(text).covers(kind, group, version) for kind, (group, _, version) in versions):
                matched.add(text)
    return [f"no cluster has had a kind that matches {', '.join(sorted(idle))}"] if (idle := given - matched) else []
