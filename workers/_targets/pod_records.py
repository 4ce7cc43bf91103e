"""Pure conversion of a reported taskgroup into a CMDB pod record that fits the server's limits."""

from collections.abc import Mapping
from hashlib import blake2b
from ipaddress import IPv4Address
from typing import Any

from bcs_sync._mesos import gojson

Json = dict[str, Any]
Modules = Mapping[tuple[str, str], int]  # by set name and module name

_SHORT_BYTES = 256
_LONG_BYTES = 2000
_SET_ANNOTATION = "set.bkcmdb.bkbcs.tencent.com"
_MODULE_ANNOTATION = "module.bkcmdb.bkbcs.tencent.com"
_DEFAULT_MODULE = ("bkbcs", "bkbcs")
_PORT_ZEROS = {"name": "", "hostPort": 0, "containerPort": 0, "hostIP": "", "protocol": ""}


def choose_module(taskgroup: Json, modules: Modules) -> int | None:
    annotations = taskgroup["metadata"].get("annotations") or {}
    asked_for = annotations.get(_SET_ANNOTATION, ""), annotations.get(_MODULE_ANNOTATION, "")
    return modules.get(asked_for, modules.get(_DEFAULT_MODULE))


def pod_record(taskgroup: Json, *, cluster: str, biz_id: int, module_id: int, namespace: str = "") -> Json:
    """`namespace` serves when the metadata has none."""
    metadata = taskgroup["metadata"]
    name = _identifier(metadata["name"])
    containers = taskgroup.get("containerStatuses") or []
    network_mode = containers[0].get("networkMode", "") if containers else ""
    return {
        "bk_biz_id": biz_id,
        "bk_module_id": module_id,
        "bk_cloud_id": 0,
        "bk_host_innerip": _ipv4(taskgroup.get("hostIP", "")),
        "bk_pod_name": name,
        "bk_pod_namespace": _identifier(metadata["namespace"] or namespace),
        "bk_pod_cluster": cluster,
        "bk_pod_clustertype": "mesos",
        "bk_pod_uuid": name,
        "bk_pod_workloadtype": "Application",
        "bk_pod_workloadname": _short(taskgroup.get("rcname", "")) or _short(_application_in(name)) or name,
        "bk_pod_labels": _pairs(metadata.get("labels")),
        "bk_pod_annotations": _pairs(metadata.get("annotations")),
        "bk_pod_ip": _ipv4(taskgroup.get("podIP", "")),
        "bk_pod_networkmode": _short(network_mode),
        "bk_pod_networktype": "cnm" if network_mode.lower() in ("bridge", "host") else "cni",
        "bk_pod_containers": _containers(containers),
        "bk_pod_volumes": "",
        "bk_pod_status": _short(taskgroup.get("status", "")),
        "bk_pod_create_time": _wall_clock(metadata.get("creationTimestamp", "")),
        "bk_pod_start_time": _wall_clock(taskgroup.get("startTime", "")),
    }


def _size(text: str) -> int:
    return len(text.encode())


def _short(text: str, limit: int = _SHORT_BYTES) -> str:
    # The server trims text, and a record that reads back differently would be rewritten for ever.
    return text.strip().encode()[:limit].decode(errors="ignore").strip()


def _identifier(text: str) -> str:
    """A name that had to be changed ends in a hash, so that it stays unique."""
    if not text or _short(text) == text:
        return text
    suffix = "-" + blake2b(text.encode(), digest_size=8).hexdigest()
    return _short(text, _SHORT_BYTES - len(suffix)) + suffix


def _application_in(taskgroup_id: str) -> str:
    """An id reads <index>.<application>.<namespace>.<cluster number>.<time>."""
    return ".".join(taskgroup_id.split(".")[1:-3])


def _ipv4(text: str) -> str:
    try:
        return str(IPv4Address(text.strip()))
    except ValueError:
        return ""


def _wall_clock(time: str) -> str:
    """The clock as it read in the time's own offset. Go's zero and Unix's zero both mean "not set"."""
    return "" if time < "1970-01-02" else time[:19].replace("T", " ")


def _without_blanks(value: Any) -> str:
    return gojson.encode(value).replace(" ", "\\u0020")


def _pairs(pairs: Mapping[str, str] | None) -> str:
    """As many pairs as fit, the largest left out first."""
    kept = dict(sorted((pairs or {}).items()))
    excess = _size(_without_blanks(kept)) - _LONG_BYTES
    if excess > 0:
        # Alone in its braces, a pair is one byte longer than with the comma that it takes along.
        sizes = {key: _size(_without_blanks({key: value})) - 1 for key, value in kept.items()}
        for key in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if excess > 0:
                excess -= sizes[key]
                del kept[key]
    # The server's pattern refuses a lone pair with an empty side.
    if len(kept) == 1 and not all(*kept.items()):
        return "{}"
    return _without_blanks(kept)


def _containers(statuses: list[Json]) -> str:
    """All containers with their ports; else without ports; else as many containers as fit."""
    containers = [
        {
            **{name: status.get(name, "") for name in ("name", "containerID", "status", "lastStatus", "image")},
            "containerPort": [
                {name: port.get(name, zero) for name, zero in _PORT_ZEROS.items()}
                for port in status.get("containerPort") or ()
            ]
            or None,
        }
        for status in statuses
    ]
    if _size(text := gojson.encode(containers)) <= _LONG_BYTES:
        return text
    kept: list[Json] = []
    for container in containers:
        more = [*kept, {**container, "containerPort": None}]
        if _size(gojson.encode(more)) <= _LONG_BYTES:
            kept = more
    return gojson.encode(kept)
