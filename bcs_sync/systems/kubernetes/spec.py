"""The source "kubernetes"."""

from bcs_sync.api import SourceSpec
from bcs_sync.systems.kubernetes.settings import KubernetesCluster

SOURCE = SourceSpec(
    open="bcs_sync.systems.kubernetes.source:KubernetesSource",
    kinds=KubernetesCluster.kubernetes_kinds,
    cluster=KubernetesCluster,
    notifies=True,
    reads_site=False,
)
