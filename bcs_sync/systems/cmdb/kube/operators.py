"""Who is named as the operator of a new pod. Pure."""

from collections.abc import Iterable

from bcs_sync.systems.cmdb.kube.fields import CREATOR_LABEL, Json, labels_of
from bcs_sync.systems.cmdb.settings import Cmdb, CmdbCluster

_LABELS = (CREATOR_LABEL, "io.tencent.paas.updater")


class Operators:
    def __init__(self, cmdb: Cmdb, cluster: CmdbCluster) -> None:
        self._has_chain = cmdb.operator_chain
        self._last = cluster.operator or cmdb.user

    def of(self, pod: Json, parents: Iterable[Json]) -> str:
        """`parents` are the records of its workload and its namespace."""
        names = (labels_of(each).get(label) for each in parents for label in _LABELS if self._has_chain)
        return str(pod.get("creator") or next(filter(None, names), self._last))
