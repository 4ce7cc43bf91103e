"""Settings that are given, but have no effect with the others."""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from bcs_sync.api.table import Table
from bcs_sync.api.tls import Tls
from bcs_sync.settings.clusters import Cluster
from bcs_sync.settings.defaults import inherited
from bcs_sync.settings.plugins import PROVIDERS, SOURCES
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.cluster_manager.settings import ClusterManager
from bcs_sync.systems.kubernetes.kinds import EVENT, GAME_KINDS, KUBERNETES_KINDS, ONLY_BY_NAME, entry_of, may_be_usual
from bcs_sync.systems.kubernetes.settings import Mask

# A setting's place, and why it has no effect.
_Found = Iterator[tuple[str, str]]

_NEEDS_KUBE_API = 'it needs cmdb.api = "kube"'
_NEEDS_POD_API = 'it needs cmdb.api = "pods"'

_MANAGER = "cluster_manager"
_KUBE_KEYS_OF_A_CLUSTER = (
    "cloud_id",
    "businesses",
    "cmdb_fields",
    "tenant_id",
    "host_id",
    "operator",
    "custom_workloads",
)
_KUBE_KEYS = (
    "tenant_id",
    "tenant_users",
    "record_environment",
    "record_arguments",
    "replace_inherited_pods",
    "operator_chain",
    "project_annotation",
)

_BUILT_IN = ("zookeeper", "kubernetes", "storage")


class _Use(NamedTuple):
    """What the fleet does with one cluster. A dry run counts as a real one, which it is soon to become."""

    cluster: Cluster
    targets: list[str]
    is_autoscaled: bool
    has_pools: bool
    has_election: bool
    reads_services: bool  # of the ZooKeeper that `bcs_zookeeper` names
    reads_own_zookeeper: bool
    reads_other_zookeeper: bool


# What a plugin's provider may list.
_ANY_CLUSTERS = (
    Cluster(id="listed-1", zookeeper="listed:2181"),
    Cluster(id="listed-2", source="kubernetes"),
    Cluster(id="listed-3", source="storage", type="k8s"),
)


def idle_settings(settings: Settings) -> list[str]:
    """A sentence for each. `settings` are as loaded, without what the roster adds."""
    uses = [_use_of(settings, cluster) for cluster in settings.clusters]
    found = [each for index, use in enumerate(uses) for each in _of_own_keys(settings, use, settings.place_of(index))]
    if settings.paas:
        uses.append(_use_of(settings, Cluster(id="listed-by-paas", source="storage", type="k8s")))
    if manager := settings.providers.get(_MANAGER):
        uses.append(_use_of(settings, Cluster(**PROVIDERS.load(_MANAGER).cluster_keys(manager, "BCS-K8S-0"))))
    if settings.providers.keys() - {"paas", _MANAGER}:
        uses += [_use_of(settings, each) for each in _ANY_CLUSTERS]
    for rules in (_of_defaults, _of_top_level, _of_storage, _of_cmdb, _of_other_tables):
        found += rules(settings, uses)
    reasons: dict[str, str] = {}
    for place, why in [*found, *_of_tls_tables(settings)]:
        # Of a table that is idle as a whole, no single key is named.
        if reasons.keys().isdisjoint(accumulate(place.split("."), "{}.{}".format)):
            reasons[place] = why
    return [f"{place} has no effect: {why}" for place, why in reasons.items()]


def _use_of(settings: Settings, cluster: Cluster) -> _Use:
    targets = settings.targets_of(cluster.model_copy(update={"biz_id": 1}) if settings.providers else cluster)
    is_autoscaled = cluster.source == "zookeeper" and bool(settings.autoscaled(cluster.id))
    has_pools = cluster.source == "zookeeper" and "storage" in targets
    is_real = not settings.uses_embedded_store
    has_election = is_real and settings.election.enabled and (has_pools or "cmdb" in targets)
    storage = settings.storage
    finds_storage = is_real and "storage" in (cluster.source, *targets) and not (storage and storage.urls)
    storage_zookeeper = finds_storage and bool(storage and storage.zookeeper)
    pools_zookeeper = has_pools and bool(cluster.netservice_zookeeper)
    reads_services = (
        has_election
        or is_autoscaled
        or (finds_storage and not storage_zookeeper)
        or (has_pools and not pools_zookeeper)
    )
    names_services = bool(cluster.bcs_zookeeper or settings.bcs_zookeeper)
    return _Use(
        cluster,
        targets,
        is_autoscaled,
        has_pools,
        has_election and (names_services or bool(cluster.zookeeper)),
        reads_services,
        bool(cluster.zookeeper) and (cluster.source == "zookeeper" or (reads_services and not names_services)),
        (reads_services and names_services) or storage_zookeeper or pools_zookeeper,
    )


def _given(table: Table | None, place: str, keys: Iterable[str], why: str) -> _Found:
    for key in keys:
        if table and key in table.model_fields_set and getattr(table, key) not in (None, [], {}):
            yield f"{place}.{key}".lstrip("."), why


def _of_own_keys(settings: Settings, use: _Use, place: str) -> _Found:
    for where, why in _of_cluster(settings, use):
        if not where or _key_in(where) in use.cluster.model_fields_set:
            yield f"{place}.{where}".rstrip("."), why


def _key_in(place: str) -> str:
    return re.split(r"[.\[]", place)[0]


def _of_defaults(settings: Settings, uses: list[_Use]) -> _Found:
    """A default is idle only where it is so for every cluster that takes it."""
    idle: dict[str, dict[str, str]] = {}  # by key, and then by place
    for index, use in enumerate(uses):
        has_own_keys = index < len(settings.clusters) or use.cluster.gateway
        own = dict.fromkeys(use.cluster.model_fields_set) if has_own_keys else {}
        if not (taken := inherited(settings.defaults, own | {"source": use.cluster.source})):
            continue
        found = [*_of_cluster(settings, use._replace(cluster=use.cluster.model_copy(update=taken)))]
        for key in taken:
            places = {where: why for where, why in found if _key_in(where) == key}
            idle[key] = {where: why for where, why in idle.get(key, places).items() if where in places}
    takes_source = any("source" not in each.model_fields_set for each in settings.clusters)
    takes_source |= bool(settings.providers.keys() - {_MANAGER})
    for key in settings.defaults:
        if key not in idle and not (key == "source" and (takes_source or _agrees_with_manager(settings))):
            yield f"defaults.{key}", "each cluster has its own, or a source without this key"
        yield from ((f"defaults.{where}", why) for where, why in idle.get(key, {}).items())
    if tls := settings.defaults.get("zookeeper_tls"):
        yield from _of_tls_tables(tls, "defaults.zookeeper_tls")


def _agrees_with_manager(settings: Settings) -> bool:
    return _MANAGER in settings.providers and settings.defaults.get("source") == "kubernetes"


def _of_cluster(settings: Settings, use: _Use) -> _Found:
    """Its places are within the cluster's table. An empty one is the table as a whole."""
    cluster = use.cluster
    if not (use.targets or use.is_autoscaled):
        hint = "; CMDB needs its biz_id" if settings.cmdb and cluster.biz_id is None else ""
        yield "", f"{cluster.id} goes to no target{hint}"
        return
    if cluster.source != "kubernetes":
        yield from _given(cluster, "", ["watch_timeout", "cluster_uid"], 'it needs source = "kubernetes"')
    elif not cluster.kubeconfig:
        yield from _given(cluster, "", ["context"], "there is no kubeconfig, so the pod's service account is used")
    declines_gateway = "gateway" in cluster.model_fields_set and not cluster.gateway
    if declines_gateway and (_MANAGER not in settings.providers or cluster.kubeconfig):
        yield "gateway", "only [cluster_manager] gives one, and only to a cluster without a kubeconfig"
    yield from _of_clusters_zookeepers(settings, use)
    yield from _of_businesses(settings, use)
    yield from _of_selection(settings, use)
    yield from _of_extra_kinds(settings, use)


def _of_clusters_zookeepers(settings: Settings, use: _Use) -> _Found:
    cluster = use.cluster
    if not use.reads_services:
        yield from _given(cluster, "", ["bcs_zookeeper"], "the cluster has no election, and no service to look up")
    if not use.has_pools:
        why = "IP pools go only from a Mesos cluster's ZooKeeper to storage"
        yield from _given(cluster, "", ["netservice_zookeeper"], why)
    if not use.reads_own_zookeeper:
        why = f"the cluster is read from {cluster.source}, and has no use for a ZooKeeper of its own"
        yield from _given(cluster, "", ["zookeeper", "zookeeper_tls"], why)
        if settings.zookeeper_auth or not use.reads_other_zookeeper:
            yield from _given(cluster, "", ["zookeeper_auth"], why)


def _of_businesses(settings: Settings, use: _Use) -> _Found:
    cluster = use.cluster
    if not settings.cmdb or "cmdb" not in use.targets:
        keys = ["biz_id", "former_biz_ids", *_KUBE_KEYS_OF_A_CLUSTER]
        yield from _given(cluster, "", keys, "the cluster does not go to CMDB")
    elif settings.cmdb.api == "pods":
        yield from _given(cluster, "", _KUBE_KEYS_OF_A_CLUSTER, _NEEDS_KUBE_API)
    else:
        yield from _of_custom_workloads(cluster)
        yield from _given(cluster, "", ["former_biz_ids"], _NEEDS_POD_API)
        if cluster.is_mesos:
            why = "a Mesos cluster's namespaces have no project"
            for index, business in enumerate(cluster.businesses):
                yield from _given(business, f"businesses[{index}]", ["projects"], why)


def kinds_read(cluster: Cluster) -> set[str]:
    """In lower case, and with Event if Events are synced."""
    return {kind.lower() for kind in (*cluster.kubernetes_kinds(), *([EVENT] if cluster.events else []))}


def _of_selection(settings: Settings, use: _Use) -> _Found:
    cluster = use.cluster
    if cluster.is_mesos:
        keys = ["kinds", "exclude_kinds", "namespaces", "exclude_namespaces", "exclude_names", "unfiltered_kinds"]
        yield from _given(cluster, "", keys, "a Mesos cluster is synced whole")
    if cluster.source != "kubernetes":
        keys = ["label_selectors", "events", "system_events", "managed_fields"]
        yield from _given(cluster, "", keys, 'it needs source = "kubernetes"')
    elif cluster.events and not any(settings.target_spec(name).takes_log(cluster) for name in use.targets):
        yield from _given(cluster, "", ["events", "system_events"], "Events go only to storage")
    if not cluster.events:
        yield from _given(cluster, "", ["system_events"], "it needs events = true")
    if not (cluster.exclude_namespaces or cluster.exclude_names):
        yield from _given(cluster, "", ["unfiltered_kinds"], "no namespace or name is excluded")
    if cluster.source == "kubernetes":
        yield from _of_keys_for_kinds(cluster)


def may_be_found(cluster: Cluster, text: str) -> bool:
    """Whether only the cluster can tell if it has the kind of this entry."""
    is_usual = bool(cluster.usual_patterns()) and may_be_usual(text)
    kind = entry_of(text).kind
    return is_usual or any(each.kind == kind or kind not in ONLY_BY_NAME for each in cluster.kind_patterns())


def covers_any(mask: Mask, cluster: Cluster) -> bool:
    """A mask on pods has an effect on the templates in other kinds too."""
    return mask.is_for("Pod") and any(map(mask.covers, cluster.kubernetes_kinds()))


def _of_keys_for_kinds(cluster: Cluster) -> _Found:
    read = kinds_read(cluster)
    entries = {f"label_selectors.{kind}": kind for kind in cluster.label_selectors}
    masks = ((index, mask) for index, mask in enumerate(cluster.masks) if not covers_any(mask, cluster))
    entries |= {f"masks[{index}]": mask.kind for index, mask in masks}
    for place, text in entries.items():
        if entry_of(text).kind.lower() not in read and not may_be_found(cluster, text):
            advice = "; add it to extra_kinds" if entry_of(text).kind == "ConfigMap" else ""
            yield place, f"{text} is not synced{advice}"
    offered = cluster.model_copy(update={"exclude_kinds": []}).kubernetes_kinds()
    offered |= {EVENT: ""} if cluster.kinds is None and not cluster.events else {}
    for index, text in enumerate(() if cluster.kind_patterns() else cluster.exclude_kinds):
        if not (may_be_found(cluster, text) or any(entry_of(text).covers(*each) for each in offered.items())):
            yield f"exclude_kinds[{index}]", f"{text} is not among the kinds"


def _of_custom_workloads(cluster: Cluster) -> _Found:
    usual = {kind.lower() for kind in (*KUBERNETES_KINDS, *GAME_KINDS)}
    taken = {kind.lower() for kind in cluster.custom_kinds()}
    for index, kind in enumerate(cluster.custom_workloads):
        subject = f"custom_workloads[{index}]"
        if cluster.is_mesos:
            yield subject, "a Mesos cluster has no further kinds"
        elif kind.lower() in usual:
            yield subject, f"{kind} is no custom kind to CMDB"
        elif kind.lower() not in taken and not cluster.kind_patterns():
            yield subject, f"{kind} is not read; add it to extra_kinds"


def _of_extra_kinds(settings: Settings, use: _Use) -> _Found:
    for index, text in enumerate(use.cluster.extra_kinds):
        kind = (entry := entry_of(text)).kind
        subject = f"extra_kinds[{index}]"
        if use.cluster.is_mesos:
            yield subject, "a Mesos cluster has no further kinds"
        elif use.cluster.kinds is None and kind == "Pod":  # any other usual kind is required once it is named
            yield subject, "Pod is one of the usual kinds"
        elif not entry.is_pattern and kind not in use.cluster.kubernetes_kinds():
            yield subject, f"exclude_kinds has {kind}"
        elif not entry.is_pattern and kind not in _kinds_taken(settings, use):
            yield subject, f"no target of the cluster takes {kind}"


def _kinds_taken(settings: Settings, use: _Use) -> set[str]:
    of_source = SOURCES.load(use.cluster.source).kinds
    return {kind for name in use.targets for kind in (settings.target_spec(name).kinds or of_source)(use.cluster)}


def _of_top_level(settings: Settings, uses: list[_Use]) -> _Found:
    # Included clusters come last, and their places start with a file's name.
    if not (settings.clusters and ": " in settings.place_of(len(settings.clusters) - 1)):
        yield from _given(settings, "", ["include"], "no file that matches holds a cluster yet")
    if not any(use.reads_services and not use.cluster.bcs_zookeeper for use in uses):
        yield from _given(settings, "", ["bcs_zookeeper"], "each cluster has its own, or needs none")
    for key in ("zookeeper_auth", "zookeeper_tls"):
        if not any(
            use.reads_other_zookeeper or (use.reads_own_zookeeper and not getattr(use.cluster, key)) for use in uses
        ):
            yield from _given(settings, "", [key], "each cluster has its own, or uses no ZooKeeper")
    has_pod_api = settings.cmdb is not None and settings.cmdb.api == "pods"
    if not has_pod_api and not any(use.cluster.is_mesos and {"storage", "cmdb"} & {*use.targets} for use in uses):
        yield from _given(settings, "", ["timezone"], "only Mesos records and CMDB's pod API have times to convert")
    extra = {each.kind.lower() for use in uses for each in use.cluster.named_kinds()}
    extra |= {kind.lower() for use in uses for kind in _kinds_taken(settings, use) if _is_hidden(use.cluster, kind)}
    finds_usual = any(use.cluster.usual_patterns() for use in uses)
    for index, entry in enumerate(settings.show_fields):
        kind = entry.partition(":")[0].partition(".")[0]
        if kind.lower() in ("secret", "configmap"):
            yield f"show_fields[{index}]", f"the contents of a {kind} are never shown"
        elif extra.isdisjoint({kind.lower(), "*"}) and not (finds_usual and may_be_usual(entry.partition(":")[0])):
            yield f"show_fields[{index}]", f"no cluster has {kind} in extra_kinds"


def _is_hidden(cluster: Cluster, kind: str) -> bool:
    """Whether its fields are, unless `show_fields` has them."""
    return cluster.source not in _BUILT_IN or not (cluster.is_mesos or kind in (*KUBERNETES_KINDS, *GAME_KINDS))


def _of_storage(settings: Settings, uses: list[_Use]) -> _Found:
    storage = settings.storage
    is_read = any(use.cluster.source == "storage" for use in uses)
    is_written = any("storage" in use.targets for use in uses)
    if storage and not (is_read or is_written):
        yield "storage", "no cluster goes to storage, or is read from it"
    if storage and storage.urls:
        yield from _given(storage, "storage", ["zookeeper"], "storage.urls is given")
    if not is_read:
        yield from _given(storage, "storage", ["list_interval"], "no cluster is read from storage")
    if not is_written:
        yield from _given(storage, "storage", ["concurrency", "max_writes_per_second"], "no cluster goes to storage")
    serves_netservice = not settings.netservice.tls and any(use.has_pools for use in uses)
    if storage and storage.urls and not serves_netservice:
        yield from _unless_https(storage, "storage", storage.urls)


def _of_cmdb(settings: Settings, uses: list[_Use]) -> _Found:
    if not (cmdb := settings.cmdb):
        return
    if not any("cmdb" in use.targets for use in uses):
        yield "cmdb", "no cluster goes to CMDB; one needs a biz_id, and cmdb among its targets"
    if cmdb.api == "pods":
        yield from _given(cmdb, "cmdb", _KUBE_KEYS, _NEEDS_KUBE_API)
    else:
        yield from _given(cmdb, "cmdb", ["topology_interval", "concurrency"], _NEEDS_POD_API)
        has_manager = _MANAGER in settings.providers
        if not (has_manager or any(each.projects for use in uses for each in use.cluster.businesses)):
            why = "there is no [cluster_manager] table, and no [[clusters.businesses]] table has projects"
            yield from _given(cmdb, "cmdb", ["project_annotation"], why)
        if not has_manager and {*cmdb.tenant_users, *map(str.lower, cmdb.tenant_users)}.isdisjoint(
            use.cluster.tenant_id or cmdb.tenant_id for use in uses
        ):
            yield from _given(cmdb, "cmdb", ["tenant_users"], "no cluster belongs to any of these tenants")
    yield from _unless_https(cmdb, "cmdb", [cmdb.url])


def _of_other_tables(settings: Settings, uses: list[_Use]) -> _Found:
    if settings.dns:
        if not any("dns" in use.targets for use in uses):
            yield "dns", "no Mesos cluster goes to DNS"
        yield from _unless_https(settings.dns, "dns", settings.dns.etcd)
    for provider, table in settings.providers.items():
        if not table.include or "*" in table.exclude:
            yield provider, "its include and exclude leave no cluster"
    if settings.paas:
        yield from _unless_https(settings.paas, "paas", [settings.paas.url])
    if isinstance(manager := settings.providers.get(_MANAGER), ClusterManager):
        yield from _unless_https(manager, _MANAGER, [manager.url])
    if not any(use.is_autoscaled for use in uses):
        yield from _given(settings, "", ["autoscaler"], "no Mesos cluster has it among its targets")
    if not any(use.has_pools for use in uses):
        yield from _given(settings, "", ["netservice"], "no Mesos cluster goes to storage")
    if not any(use.has_election for use in uses):
        keys = ["address", "scheme", "rewrite_interval", *(["enabled"] if settings.election.enabled else [])]
        yield from _given(settings.election, "election", keys, "no cluster takes part in an election")
    elif not any(use.has_election and use.has_pools for use in uses):
        yield from _given(settings.election, "election", ["rewrite_interval"], "no Mesos cluster goes to storage")
    if settings.guard.live_percent is None:
        yield from _given(settings.guard, "guard", ["live_window"], "it needs live_percent")
    if settings.redis_sentinel and not settings.redis_sentinel.password:
        yield from _given(settings.redis_sentinel, "redis_sentinel", ["user"], "there is no password")


def _unless_https(table: Table, place: str, urls: Iterable[str]) -> _Found:
    if not any(url.startswith("https:") for url in urls):
        yield from _given(table, place, ["tls"], "no URL starts with https://, so nothing is encrypted")


def _of_tls_tables(table: Table, place: str = "") -> _Found:
    if isinstance(table, Tls):
        if not table.verify:
            keys = ["ca_file", *(["check_hostname"] if table.check_hostname else [])]
            yield from _given(table, place, keys, "verify = false accepts any certificate")
        if not table.key_file:
            yield from _given(table, place, ["key_password"], "there is no key_file")
    for key, value in table:
        if isinstance(value, Table) and key in table.model_fields_set:
            yield from _of_tls_tables(value, f"{place}.{key}".lstrip("."))
        elif isinstance(value, list):
            for index, each in enumerate(value):
                if isinstance(each, Table):
                    where = table.place_of(index) if isinstance(table, Settings) else f"{key}[{index}]"
                    yield from _of_tls_tables(each, where)
