"""The target "cmdb", in a variant for each of CMDB's APIs."""

from collections.abc import Collection
from dataclasses import replace

from bcs_sync.api import TargetSpec
from bcs_sync.systems.bcs_ids import check_id
from bcs_sync.systems.cmdb.kube import fields, from_kubernetes, from_mesos
from bcs_sync.systems.cmdb.settings import Cmdb, CmdbCluster


def _kinds_of_kube_api(cluster: CmdbCluster) -> Collection[str]:
    if cluster.is_mesos:
        return from_mesos.READ.keys()
    groups = cluster.kubernetes_kinds()
    kinds = {*from_kubernetes.TABLES, *cluster.custom_kinds()} & groups.keys()
    return {kind for kind in kinds if not from_kubernetes.is_of_another_group(kind, groups[kind])}


_PODS = TargetSpec(
    settings=Cmdb,
    open="bcs_sync.systems.cmdb.pods.target:CmdbTarget",
    accepts=lambda cluster: cluster.biz_id is not None and cluster.source in ("zookeeper", "kubernetes", "storage"),
    kinds=lambda cluster: {"taskgroup" if cluster.is_mesos else "Pod"},
    files_by_business=True,
    check_id=check_id,
    context_interval=lambda table: table.topology_interval,
    election="bcs_sync.systems.handover.elections:for_cmdb",
)
_KUBE = replace(
    _PODS,
    open="bcs_sync.systems.cmdb.kube.target:KubeTarget",
    kinds=_kinds_of_kube_api,
    one_shard=True,
    derived_kinds=dict.fromkeys((*from_mesos.IMPLIED, fields.CLUSTER), ()),
    implied_kinds=tuple(from_mesos.IMPLIED),
    context_interval=None,
)
TARGET = replace(_PODS, variants={"pods": _PODS, "kube": _KUBE}, keep_variant=Cmdb.after_writing)
