"""Which cluster ids BCS can have. It looks up a cluster's records in storage and CMDB by that id, letter for letter."""

import re

from bcs_sync.api.cluster import Cluster
from bcs_sync.api.errors import TargetError
from bcs_sync.model.findings import Finding

_KUBERNETES_ID = re.compile(r"BCS-K8S-[0-9]+")
# Before cluster-manager, a Mesos cluster could have any word in the middle.
_MESOS_ID = re.compile(r"BCS-[A-Z0-9]+-[0-9]+")


def is_bcs_id(text: str, *, is_mesos: bool) -> bool:
    """Whether BCS could have generated it. cluster-manager also takes an id that an administrator makes up."""
    return bool((_MESOS_ID if is_mesos else _KUBERNETES_ID).fullmatch(text))


def is_in_wrong_case(cluster: Cluster) -> bool:
    return cluster.id != cluster.id.upper() and is_bcs_id(cluster.id.upper(), is_mesos=cluster.is_mesos)


def check_id(cluster: Cluster) -> None:
    """In the wrong case, its id would give the cluster a second set of records."""
    if is_in_wrong_case(cluster):
        raise TargetError(Finding("id-not-upper", id=cluster.id, wanted=cluster.id.upper()))
