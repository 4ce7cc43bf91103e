"""Settings for Mesos clusters and for ZooKeeper that have no effect."""

from collections.abc import Sequence
from typing import NamedTuple

from bcs_sync.api.rules import ClusterUse, Idle, IdleRules, Tables, given
from bcs_sync.model.findings import Finding


class ZooKeeperUse(NamedTuple):
    """Which ZooKeepers the fleet asks for one cluster."""

    has_election: bool
    reads_services: bool  # of the ZooKeeper that `bcs_zookeeper` names
    reads_own: bool
    reads_other: bool


def has_pools(use: ClusterUse) -> bool:
    return use.cluster.source == "zookeeper" and "storage" in use.targets


def zookeeper_use(settings: Tables, use: ClusterUse) -> ZooKeeperUse:
    cluster, storage, is_real = use.cluster, settings.table("storage"), not settings.uses_embedded_store
    has_election = is_real and settings.table("election").enabled and (has_pools(use) or "cmdb" in use.targets)
    finds_storage = is_real and "storage" in (cluster.source, *use.targets) and not (storage and storage.urls)
    storage_zookeeper = finds_storage and bool(storage and storage.zookeeper)
    pools_zookeeper = has_pools(use) and bool(cluster.netservice_zookeeper)
    reads_services = (
        has_election
        or use.is_autoscaled
        or (finds_storage and not storage_zookeeper)
        or (has_pools(use) and not pools_zookeeper)
    )
    names_services = bool(cluster.bcs_zookeeper or settings.table("bcs_zookeeper"))
    return ZooKeeperUse(
        has_election and (names_services or bool(cluster.zookeeper)),
        reads_services,
        bool(cluster.zookeeper) and (cluster.source == "zookeeper" or (reads_services and not names_services)),
        (reads_services and names_services) or storage_zookeeper or pools_zookeeper,
    )


class MesosRules(IdleRules):
    def of_cluster(self, use: ClusterUse) -> Idle:
        cluster, asked = use.cluster, zookeeper_use(self.settings, use)
        if not asked.reads_services:
            yield from given(cluster, "", ["bcs_zookeeper"], Finding("idle-no-services"))
        if not has_pools(use):
            yield from given(cluster, "", ["netservice_zookeeper"], Finding("idle-no-pools"))
        if not asked.reads_own:
            why = Finding("idle-no-own-zookeeper", source=cluster.source)
            yield from given(cluster, "", ["zookeeper", "zookeeper_tls"], why)
            if self.settings.table("zookeeper_auth") or not asked.reads_other:
                yield from given(cluster, "", ["zookeeper_auth"], why)

    def of_tables(self, uses: Sequence[ClusterUse]) -> Idle:
        settings = self.settings
        asked = [(use.cluster, zookeeper_use(settings, use)) for use in uses]
        if not any(each.reads_services and not cluster.bcs_zookeeper for cluster, each in asked):
            yield from given(settings, "", ["bcs_zookeeper"], Finding("idle-own-or-unneeded"))
        for key in ("zookeeper_auth", "zookeeper_tls"):
            if not any(each.reads_other or (each.reads_own and not getattr(cluster, key)) for cluster, each in asked):
                yield from given(settings, "", [key], Finding("idle-own-or-no-zookeeper"))
        has_pod_api = (cmdb := settings.table("cmdb")) and cmdb.api == "pods"
        if not has_pod_api and not any(use.cluster.is_mesos and {"storage", "cmdb"} & {*use.targets} for use in uses):
            yield from given(settings, "", ["timezone"], Finding("idle-no-times"))
        if not any(use.is_autoscaled for use in uses):
            yield from given(settings, "", ["autoscaler"], Finding("idle-nothing-autoscaled"))
        if not any(map(has_pools, uses)):
            yield from given(settings, "", ["netservice"], Finding("idle-no-mesos-to-storage"))
