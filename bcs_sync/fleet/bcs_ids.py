"""Which cluster ids BCS can have. It looks up a cluster's records in storage and CMDB by that id, letter for letter."""

import re
from collections.abc import Iterable

from bcs_sync.api.errors import TargetError
from bcs_sync.fleet.routes import Installation, Route
from bcs_sync.settings import Cluster

_KUBERNETES_ID = re.compile(r"BCS-K8S-[0-9]+")
# Before cluster-manager, a Mesos cluster could have any word in the middle.
_MESOS_ID = re.compile(r"BCS-[A-Z0-9]+-[0-9]+")


def bcs_targets(installation: Installation, names: Iterable[str]) -> list[str]:
    """Those that BCS itself reads."""
    return [] if installation.embedded_store else [each for each in names if each in ("storage", "cmdb")]


def is_bcs_id(text: str, *, is_mesos: bool) -> bool:
    """Whether BCS could have generated it. cluster-manager also takes an id that an administrator makes up."""
    return bool((_MESOS_ID if is_mesos else _KUBERNETES_ID).fullmatch(text))


def is_in_wrong_case(cluster: Cluster) -> bool:
    return cluster.id != cluster.id.upper() and is_bcs_id(cluster.id.upper(), is_mesos=cluster.is_mesos)


def refuse_first_records(route: Route) -> None:
    """For a target that has no record of the cluster. In the wrong case, its id would give it a second set."""
    if is_in_wrong_case(cluster := route.cluster) and bcs_targets(route.installation, [route.name]):
        raise TargetError(
            f'nothing is written under the id {cluster.id}, where BCS would not look; set id = "{cluster.id.upper()}"'
        )
