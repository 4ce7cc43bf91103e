"""The fields of CMDB's kube records, and what becomes of a value on its way through the server's Go types."""

from typing import Any, NamedTuple

from tests.support.kube_cmdb.rules import UNDECODABLE, Json, require


class _Always(NamedTuple):
    """A member that comes back even if it was not sent."""

    shape: Any
    empty: Any = None


class _Map(NamedTuple):
    shape: Any


# A shape is a type, a list of one shape, a dict of members, or one of the above.
_TEXTS = _Map(str)
_AMOUNT = _Always({"type": _Always(int, 0), "int_val": _Always(int, 0), "str_val": _Always(str, "")})
_EXPRESSION = {"key": _Always(str, ""), "operator": _Always(str, ""), "values": _Always([str])}
_WORKLOAD = {
    "labels": _TEXTS,
    "selector": {"match_labels": _Always(_TEXTS), "match_expressions": _Always([_EXPRESSION])},
    "replicas": int,
    "min_ready_seconds": int,
}
_ROLLING = {"max_unavailable": _AMOUNT, "max_surge": _AMOUNT}
_STRATEGIES = {
    **dict.fromkeys(("deployment", "daemonSet"), _ROLLING),
    "statefulSet": {"partition": _Always(int), "max_unavailable": _AMOUNT},
    **{key: {"partition": _Always(int), **_ROLLING} for key in ("gameDeployment", "gameStatefulSet")},
}

EDITABLE: dict[str, Json] = {
    "cluster": dict.fromkeys(("name", "version", "network_type", "region", "environment"), str) | {"network": [str]},
    "node": {
        **dict.fromkeys(("roles", "hostname", "runtime_component", "kube_proxy_mode", "pod_cidr"), str),
        **dict.fromkeys(("labels", "taints"), _TEXTS),
        "unschedulable": bool,
        "internal_ip": [str],
        "external_ip": [str],
    },
    "namespace": {"labels": _TEXTS, "resource_quotas": [dict]},
    **{f"workload/{kind}": _WORKLOAD for kind in ("cronJob", "job", "pods", "customResource")},
    **{
        f"workload/{kind}": _WORKLOAD | {"strategy_type": str, "rolling_update_strategy": strategy}
        for kind, strategy in _STRATEGIES.items()
    },
}
# Sending one of these in an update is refused.
NOT_EDITABLE = {
    "cluster": ("uid", "xid", "vpc", "scheduling_engine"),
    "node": ("name",),
    "workload/customResource": ("cr_kind", "cr_api_version"),
}

_PORT = {"name": str, "hostPort": int, "containerPort": _Always(int, 0), "protocol": str, "hostIP": str}
_MOUNT = {"name": _Always(str, ""), "mountPath": _Always(str, ""), "subPath": str, "subPathExpr": str, "readOnly": bool}
_CONTAINER = {
    **dict.fromkeys(("name", "container_uid", "image"), str),
    **dict.fromkeys(("limits", "requests"), _Map(dict)),
    "ports": [_PORT],
    "host_ports": [_PORT],
    "args": [str],
    "environment": [{"name": _Always(str, ""), "value": str}],
    "mounts": [_MOUNT],
    "started": int,
    "liveness": {"httpGet": {"path": str, "port": dict}, "tcpSocket": {"port": dict}, "exec": dict},
}
_POD = {
    **dict.fromkeys(("ip", "qos_class"), str),
    **dict.fromkeys(("labels", "node_selectors"), _TEXTS),
    "bk_host_id": int,
    "operator": [str],
    "priority": int,
    "ips": [{"ip": str}],
    "tolerations": [dict],
    "volumes": [dict],
    "containers": [_CONTAINER],
}
_ONLY_WHEN_NEW: dict[str, Json] = {"cluster": {"type": str}, "node": {"bk_host_id": int}, "pod": _POD}


def new_record(table: str, given: Json) -> Json:
    shape = {"name": str} | dict.fromkeys(NOT_EDITABLE.get(table, ()), str) | EDITABLE.get(table, {})
    return dict(_decoded(shape | _ONLY_WHEN_NEW.get(table, {}), given))


def changes(table: str, given: Json) -> Json:
    return dict(_decoded(EDITABLE[table], given))


def _decoded(shape: Any, value: Any) -> Any:
    """Unknown and null members are dropped, and a value of another type fails the call."""
    if isinstance(shape, _Always):
        return shape.empty if value is None else _decoded(shape.shape, value)
    expected = dict if isinstance(shape, dict | _Map) else list if isinstance(shape, list) else shape
    require(type(value) is expected, UNDECODABLE)
    if isinstance(shape, _Map):
        return {key: _decoded(shape.shape, each) for key, each in value.items()}
    if isinstance(shape, list):
        return [_decoded(shape[0], each) for each in value]
    if not isinstance(shape, dict):
        return value
    present = (name for name, member in shape.items() if value.get(name) is not None or isinstance(member, _Always))
    return {name: _decoded(shape[name], value.get(name)) for name in present}
