"""What CMDB records of a pod, drawn from a reported taskgroup or a Kubernetes pod. Pure."""

from collections.abc import Mapping, Sequence
from datetime import datetime, tzinfo
from functools import partial
from typing import Any, NamedTuple

from bcs_sync.systems.gojson import ANY_OBJECT, BOOL, INT, TEXT, TIME, list_of, map_of, struct
from bcs_sync.systems.mesos.shapes import MAX_CONTAINERS

Json = dict[str, Any]

_containers = partial(list_of, at_most=MAX_CONTAINERS)
_PORT = struct(name=TEXT, hostPort=INT, containerPort=INT, hostIP=TEXT, protocol=TEXT)
_CONTAINER_TEXTS = ("name", "containerID", "status", "lastStatus", "image")
_METADATA = {
    "name": TEXT,
    "namespace": TEXT,
    "creationTimestamp": TIME,
    "labels": map_of(TEXT),
    "annotations": map_of(TEXT),
}

# The parts that are read of the records in storage.
STORED_TASKGROUP = struct(
    metadata=struct(**_METADATA),
    **dict.fromkeys(("rcname", "status", "hostIP", "podIP"), TEXT),
    startTime=TIME,
    containerStatuses=_containers(
        struct(**dict.fromkeys(_CONTAINER_TEXTS, TEXT), networkMode=TEXT, containerPort=list_of(_PORT))
    ),
)
KUBERNETES_POD = struct(
    metadata=struct(**_METADATA, uid=TEXT, ownerReferences=list_of(struct(kind=TEXT, name=TEXT))),
    spec=struct(
        hostNetwork=BOOL,
        containers=_containers(struct(name=TEXT, image=TEXT, ports=list_of(_PORT), resources=ANY_OBJECT)),
    ),
    status=struct(
        **dict.fromkeys(("phase", "hostIP", "podIP"), TEXT),
        startTime=TIME,
        containerStatuses=_containers(struct(name=TEXT, ready=BOOL, restartCount=INT, containerID=TEXT)),
    ),
)


class PodFacts(NamedTuple):
    cluster_type: str = "mesos"
    name: str = ""
    namespace: str = ""
    uuid: str = ""
    workload_type: str = ""
    workload_name: str = ""
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    host_ip: str = ""
    pod_ip: str = ""
    network_mode: str = ""
    network_type: str = ""
    status: str = ""
    # RFC 3339, in the offset whose wall clock is recorded.
    created: str = ""
    started: str = ""
    containers: Sequence[Json] = ()
    container_statuses: Sequence[Json] = ()  # Kubernetes only


def facts_of_taskgroup(taskgroup: Json, *, namespace: str = "") -> PodFacts:
    """`namespace` serves when the metadata has none."""
    metadata, statuses = taskgroup["metadata"], taskgroup.get("containerStatuses") or []
    network_mode = statuses[0].get("networkMode", "") if statuses else ""
    return PodFacts(
        name=metadata["name"],
        namespace=metadata["namespace"] or namespace,
        uuid=metadata["name"],
        workload_type="Application",
        # An id reads <index>.<application>.<namespace>.<cluster number>.<time>.
        workload_name=taskgroup.get("rcname") or ".".join(metadata["name"].split(".")[1:-3]),
        labels=metadata.get("labels") or {},
        annotations=metadata.get("annotations") or {},
        host_ip=taskgroup.get("hostIP", ""),
        pod_ip=taskgroup.get("podIP", ""),
        network_mode=network_mode,
        network_type="cnm" if network_mode.lower() in ("bridge", "host") else "cni",
        status=taskgroup.get("status", ""),
        created=metadata.get("creationTimestamp", ""),
        started=taskgroup.get("startTime", ""),
        containers=[
            {
                **{name: status.get(name, "") for name in _CONTAINER_TEXTS},
                "containerPort": [_PORT.zero | port for port in status.get("containerPort") or ()] or None,
            }
            for status in statuses
        ],
    )


def facts_of_pod(pod: Json, zone: tzinfo) -> PodFacts:
    metadata, spec, status = pod["metadata"], pod["spec"], pod["status"]
    [owner, *_] = metadata["ownerReferences"] or [{"kind": "", "name": ""}]
    return PodFacts(
        cluster_type="k8s",
        name=metadata["name"],
        namespace=metadata["namespace"],
        uuid=metadata["uid"],
        workload_type=owner["kind"],
        workload_name=owner["name"],
        labels=metadata["labels"] or {},
        annotations=metadata["annotations"] or {},
        host_ip=status["hostIP"],
        pod_ip=status["podIP"],
        network_mode="host" if spec["hostNetwork"] else "cni",
        network_type="cni",
        status=status["phase"],
        created=_in_zone(metadata["creationTimestamp"], zone),
        started=_in_zone(status["startTime"], zone),
        containers=spec["containers"] or (),
        container_statuses=status["containerStatuses"] or (),
    )


def _in_zone(time: str, zone: tzinfo) -> str:
    try:
        return datetime.fromisoformat(time).astimezone(zone).isoformat()
    except OverflowError:
        return ""
