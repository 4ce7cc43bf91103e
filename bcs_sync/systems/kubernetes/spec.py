"""The source "kubernetes"."""

from bcs_sync.api import SourceSpec
from bcs_sync.systems.kubernetes.kinds import EVENT
from bcs_sync.systems.kubernetes.placements import HEARTBEAT_FIELDS, PLACEMENTS
from bcs_sync.systems.kubernetes.settings import KubernetesCluster

SOURCE = SourceSpec(
    open="bcs_sync.systems.kubernetes.source:KubernetesSource",
    kinds=KubernetesCluster.kubernetes_kinds,
    cluster=KubernetesCluster,
    notifies=True,
    log_kind=EVENT,
    reads_site=False,
    placements=PLACEMENTS,
    heartbeat_fields=HEARTBEAT_FIELDS,
    feed="bcs_sync.systems.kubernetes.feed:KubernetesFeed",
)
