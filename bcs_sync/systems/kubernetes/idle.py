"""Keys of a Kubernetes cluster that have no effect."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from bcs_sync.api.rules import ClusterUse, Idle, IdleRules, given
from bcs_sync.model.findings import Finding, Text
from bcs_sync.systems.kubernetes.kinds import EVENT, GAME_KINDS, KUBERNETES_KINDS, ONLY_BY_NAME, entry_of, may_be_usual
from bcs_sync.systems.kubernetes.settings import KubernetesCluster, Mask

_NEEDS_KUBERNETES = Finding("idle-needs", setting='source = "kubernetes"')


class KubernetesRules(IdleRules):
    def of_cluster(self, use: ClusterUse) -> Idle:
        cluster = use.cluster
        if cluster.source != "kubernetes":
            yield from given(cluster, "", ["watch_timeout", "cluster_uid"], _NEEDS_KUBERNETES)
        elif not cluster.kubeconfig:
            yield from given(cluster, "", ["context"], Finding("idle-no-kubeconfig"))
        declines_gateway = "gateway" in cluster.model_fields_set and not cluster.gateway
        if declines_gateway and ("cluster_manager" not in self.settings.providers or cluster.kubeconfig):
            yield "gateway", Finding("idle-no-gateway")
        yield from _of_selection(use)
        if cluster.source == "kubernetes":
            yield from _of_keys_for_kinds(cluster)
        yield from _of_extra_kinds(use)

    def of_tables(self, uses: Sequence[ClusterUse]) -> Idle:
        extra = {each.kind.lower() for use in uses for each in use.cluster.named_kinds()}
        extra |= {kind.lower() for use in uses for kind in use.kinds() if _is_hidden(use.cluster, kind)}
        finds_usual = any(use.cluster.usual_patterns() for use in uses)
        for index, entry in enumerate(self.settings.table("show_fields")):
            kind = entry.partition(":")[0].partition(".")[0]
            if kind.lower() in ("secret", "configmap"):
                yield f"show_fields[{index}]", Finding("idle-never-shown", kind=kind)
            elif extra.isdisjoint({kind.lower(), "*"}) and not (finds_usual and may_be_usual(entry.partition(":")[0])):
                yield f"show_fields[{index}]", Finding("idle-no-such-extra-kind", kind=kind)

    def of_found_kinds(self, clusters: Sequence[KubernetesCluster]) -> Iterator[Text]:
        if patterns := _unmatched_patterns(clusters):
            yield Finding("idle-patterns", patterns=patterns)
        yield from unfound_kinds("label_selectors", clusters, lambda cluster: cluster.label_selectors)
        yield from unfound_kinds("masks", clusters, _kinds_of_unused_masks)


def _of_selection(use: ClusterUse) -> Idle:
    cluster = use.cluster
    if cluster.is_mesos:
        keys = ["kinds", "exclude_kinds", "namespaces", "exclude_namespaces", "exclude_names", "unfiltered_kinds"]
        yield from given(cluster, "", keys, Finding("idle-mesos-is-whole"))
    if cluster.source != "kubernetes":
        yield from given(
            cluster, "", ["label_selectors", "events", "system_events", "managed_fields"], _NEEDS_KUBERNETES
        )
    elif cluster.events and not any(spec.takes_log(cluster) for spec in use.targets.values()):
        yield from given(cluster, "", ["events", "system_events"], Finding("idle-events-need-storage"))
    if not cluster.events:
        yield from given(cluster, "", ["system_events"], Finding("idle-needs", setting="events = true"))
    if not (cluster.exclude_namespaces or cluster.exclude_names):
        yield from given(cluster, "", ["unfiltered_kinds"], Finding("idle-nothing-excluded"))


def _of_keys_for_kinds(cluster: KubernetesCluster) -> Idle:
    read = _kinds_read(cluster)
    entries = {f"label_selectors.{kind}": kind for kind in cluster.label_selectors}
    masks = ((index, mask) for index, mask in enumerate(cluster.masks) if not _covers_any(mask, cluster))
    entries |= {f"masks[{index}]": mask.kind for index, mask in masks}
    for place, text in entries.items():
        if entry_of(text).kind.lower() in read or _may_be_found(cluster, text):
            continue
        if entry_of(text).kind == "ConfigMap":
            yield place, Finding("idle-kind-needs-naming", kind=text)
        else:
            yield place, Finding("idle-kind-not-synced", kind=text)
    offered = cluster.model_copy(update={"exclude_kinds": []}).kubernetes_kinds()
    offered |= {EVENT: ""} if cluster.kinds is None and not cluster.events else {}
    for index, text in enumerate(() if cluster.kind_patterns() else cluster.exclude_kinds):
        if not (_may_be_found(cluster, text) or any(entry_of(text).covers(*each) for each in offered.items())):
            yield f"exclude_kinds[{index}]", Finding("idle-not-among-kinds", kind=text)


def _of_extra_kinds(use: ClusterUse) -> Idle:
    for index, text in enumerate(use.cluster.extra_kinds):
        kind = (entry := entry_of(text)).kind
        place = f"extra_kinds[{index}]"
        if use.cluster.is_mesos:
            yield place, Finding("idle-mesos-has-no-more-kinds")
        elif use.cluster.kinds is None and kind == "Pod":  # any other usual kind is required once it is named
            yield place, Finding("idle-pod-is-usual")
        elif not entry.is_pattern and kind not in use.cluster.kubernetes_kinds():
            yield place, Finding("idle-kind-excluded", kind=kind)
        elif not entry.is_pattern and kind not in use.kinds():
            yield place, Finding("idle-kind-not-taken", kind=kind)


def unfound_kinds(key: str, clusters: Iterable[Any], kinds_in: Callable[[Any], Iterable[str]]) -> Iterator[Text]:
    """The kinds that a key names, that only a read could tell of, and that no cluster has."""
    named, used = set(), set()
    for cluster in clusters:
        for kind in kinds_in(cluster):
            if kind.lower() in _kinds_read(cluster):
                used.add(kind)
            elif _may_be_found(cluster, kind):
                named.add(kind)
    for kind in sorted(named - used):
        yield Finding("idle-entry", key=key, kind=kind)


def _kinds_of_unused_masks(cluster: KubernetesCluster) -> list[str]:
    return [entry_of(mask.kind).kind for mask in cluster.masks if not (mask.exact or _covers_any(mask, cluster))]


def _unmatched_patterns(clusters: Iterable[KubernetesCluster]) -> list[str]:
    """Those that have matched no kind in any cluster. One may be misspelt, or wait for a definition."""
    patterns, matched = set(), set()
    for cluster in clusters:
        for text in (each for each in (*(cluster.kinds or ()), *cluster.extra_kinds) if entry_of(each).is_pattern):
            patterns.add(text)
            versions = ((kind, each.rpartition("/")) for kind, each in cluster.found_kinds.items())
            if any(entry_of(text).covers(kind, group, version) for kind, (group, _, version) in versions):
                matched.add(text)
    return sorted(patterns - matched)


def _kinds_read(cluster: KubernetesCluster) -> set[str]:
    """In lower case, and with Event if Events are synced."""
    return {kind.lower() for kind in (*cluster.kubernetes_kinds(), *([EVENT] if cluster.events else []))}


def _may_be_found(cluster: KubernetesCluster, text: str) -> bool:
    """Whether only the cluster can tell if it has the kind of this entry."""
    is_usual = bool(cluster.usual_patterns()) and may_be_usual(text)
    kind = entry_of(text).kind
    return is_usual or any(each.kind == kind or kind not in ONLY_BY_NAME for each in cluster.kind_patterns())


def _covers_any(mask: Mask, cluster: KubernetesCluster) -> bool:
    """A mask on pods has an effect on the templates in other kinds too."""
    return mask.is_for("Pod") and any(map(mask.covers, cluster.kubernetes_kinds()))


def _is_hidden(cluster: KubernetesCluster, kind: str) -> bool:
    """Whether its fields are, unless `show_fields` has them."""
    is_plugins = cluster.source not in ("zookeeper", "kubernetes", "storage")
    return is_plugins or not (cluster.is_mesos or kind in (*KUBERNETES_KINDS, *GAME_KINDS))
