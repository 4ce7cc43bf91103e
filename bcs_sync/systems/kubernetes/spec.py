"""The source "kubernetes", and what the history notes of its objects."""

from typing import Any

from bcs_sync.api import KindTraits, Placement, SourceSpec
from bcs_sync.model.keys import make_key, split_key
from bcs_sync.systems.kubernetes.kinds import EVENT
from bcs_sync.systems.kubernetes.settings import KubernetesCluster

HEARTBEAT_FIELDS = frozenset({"resourceVersion", "managedFields", "lastHeartbeatTime", "renewTime"})


def _of_pod(pod: Any) -> Placement:
    spec, status = pod.get("spec") or {}, pod.get("status") or {}
    containers = [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]
    return Placement(
        [each["ip"] for each in status.get("podIPs") or ()] or [status.get("podIP", "")],
        spec.get("nodeName", ""),
        status.get("hostIP", ""),
        [each.get("image", "") for each in (*containers, *(spec.get("ephemeralContainers") or ()))],
        pod["metadata"].get("uid", ""),
        status.get("phase") in ("Succeeded", "Failed"),
    )


def _of_service(service: Any) -> Placement:
    ips = service["spec"].get("clusterIPs") or [service["spec"].get("clusterIP", "")]
    return Placement([ip for ip in ips if ip != "None"], uid=service["metadata"].get("uid", ""))


def _of_node(node: Any) -> Placement:
    addresses = (node.get("status") or {}).get("addresses") or ()
    ips = [each["address"] for each in addresses if each["type"] == "InternalIP"]
    return Placement(ips, uid=node["metadata"].get("uid", ""))


PLACEMENTS = {"Pod": _of_pod, "Service": _of_service, "Node": _of_node}
PLACEMENT_FIELDS = (
    "metadata.uid",
    *(f"spec.{each}.image" for each in ("containers", "initContainers", "ephemeralContainers")),
    *(f"spec.{each}" for each in ("nodeName", "clusterIP", "clusterIPs")),
    *(f"status.{each}" for each in ("podIP", "podIPs", "hostIP", "phase", "addresses")),
)
PARENTS = {"Namespace": lambda key: make_key("Namespace", "", split_key(key)[1])}

SOURCE = SourceSpec(
    open="bcs_sync.systems.kubernetes.source:KubernetesSource",
    kinds=KubernetesCluster.kubernetes_kinds,
    cluster=KubernetesCluster,
    notifies=True,
    log_kind=EVENT,
    reads_site=False,
    traits=KindTraits(parents=PARENTS),
    placements=PLACEMENTS,
    placement_fields=PLACEMENT_FIELDS,
    heartbeat_fields=HEARTBEAT_FIELDS,
    feed="bcs_sync.systems.kubernetes.source:KubernetesFeed",
)
