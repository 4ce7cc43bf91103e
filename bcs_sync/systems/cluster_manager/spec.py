"""The provider "cluster_manager"."""

from collections.abc import Mapping
from typing import Any

from bcs_sync.api.specs import ProviderSpec
from bcs_sync.systems.cluster_manager.settings import ClusterManager
from bcs_sync.systems.kubernetes.settings import CLUSTER_ID


def _through_gateway(table: ClusterManager, cluster_id: str) -> dict[str, Any]:
    # A kubeconfig of [defaults] would give one cluster's objects to all.
    return {"id": cluster_id, "source": "kubernetes", "gateway": table.gateway, "kubeconfig": None, "context": None}


def _for_table(table: ClusterManager, own: Mapping[str, Any]) -> dict[str, Any]:
    """It does not depend on the listing, or on `exclude`: a table must never fall back on the pod's own cluster."""
    cluster_id, source = str(own.get("id")).strip().upper(), str(own.get("source", "kubernetes")).strip().lower()
    has_own_way = own.keys() & {"kubeconfig", "context", "gateway"} or ("zookeeper" in own and "source" not in own)
    if source != "kubernetes" or has_own_way or not CLUSTER_ID.fullmatch(cluster_id):
        return {}
    takes_dry_run = "dry_run" in table.model_fields_set and "dry_run" not in own
    return _through_gateway(table, cluster_id) | ({"dry_run": table.dry_run} if takes_dry_run else {})


PROVIDER = ProviderSpec(
    settings=ClusterManager,
    open="bcs_sync.systems.cluster_manager.provider:ClusterManagerProvider",
    title="cluster-manager",
    cluster_keys=_through_gateway,
    table_keys=_for_table,
    completes=("biz_id", "cmdb_fields", "tenant_id", "operator"),
    reports_deletions=True,
)
