"""What CMDB's kube API accepts, by its source: fields, limits and filters."""

import operator
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

UNDECODABLE, INVALID, NOT_SET, MISSING, DUPLICATE, NO_PARENT = 1199000, 1199006, 1199010, 1199011, 1199014, 1199019
NO_IDENTITY, BATCH_TOO_LARGE, PAGE_TOO_LARGE, OTHER = 1199027, 1199035, 1199059, 1199998

_WITH_STRATEGY = ("deployment", "statefulSet", "daemonSet", "gameDeployment", "gameStatefulSet")
WORKLOADS = [f"workload/{kind}" for kind in (*_WITH_STRATEGY, "cronJob", "job", "pods", "customResource")]
_WORKLOAD_FIELDS = ["labels", "selector", "replicas", "min_ready_seconds"]
EDITABLE = {
    "cluster": ["name", "version", "network_type", "region", "network", "environment"],
    "node": [
        *("roles", "labels", "taints", "unschedulable", "internal_ip", "external_ip"),
        *("hostname", "runtime_component", "kube_proxy_mode", "pod_cidr"),
    ],
    "namespace": ["labels", "resource_quotas"],
    **dict.fromkeys(WORKLOADS, _WORKLOAD_FIELDS),
    **{f"workload/{kind}": [*_WORKLOAD_FIELDS, "strategy_type", "rolling_update_strategy"] for kind in _WITH_STRATEGY},
}
NOT_EDITABLE = {"cluster": {"uid", "xid", "vpc", "scheduling_engine"}, "node": {"name"}}
POD_FIELDS = ["name", "bk_host_id", "operator", "priority", "labels", "ip", "ips", "qos_class", "node_selectors"]
CONTAINER_FIELDS = ["name", "container_uid", "image", "ports", "host_ports", "args", "environment", "mounts", "started"]
_FILTER_FIELDS = {
    *("id", "name", "uid", "namespace", "cluster_uid", "node_name"),
    *("bk_cluster_id", "bk_namespace_id", "bk_node_id", "bk_host_id", "bk_pod_id", "bk_host_innerip"),
}
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "equal": operator.eq,
    "greater": operator.gt,
    "in": lambda value, values: value in values,
}


class Refusal(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def require(condition: object, code: int, message: str) -> None:
    if not condition:
        raise Refusal(code, message)


def check_batch(verb: str, table: str, items: Any) -> None:
    limit = {"cluster": 10, "node": 100}.get(table, 199 if verb == "update" and table in WORKLOADS else 200)
    require(isinstance(items, list) and items, NOT_SET, "data is not set")
    require(len(items) <= limit, BATCH_TOO_LARGE, f"the batch exceeds {limit}")


def picked(record: Json, names: list[str]) -> Json:
    """Unknown keys are dropped, and keys left out of a selector come back as null."""
    kept = {name: record[name] for name in names if record.get(name) is not None}
    if "selector" in kept:
        kept["selector"] = {"match_labels": None, "match_expressions": None} | kept["selector"]
    return kept


def matcher(rule: Json | None) -> Callable[[Json], bool]:
    if not rule:
        return lambda _: True
    if "rules" in rule:
        require(0 < len(rule["rules"]) <= 50, INVALID, "a filter takes 1 to 50 rules")
        tests, combine = list(map(matcher, rule["rules"])), all if rule["condition"] == "AND" else any
        return lambda record: combine(test(record) for test in tests)
    field, value = rule["field"], rule["value"]
    require(field in _FILTER_FIELDS and rule["operator"] in _OPERATORS, INVALID, "the filter is invalid")
    if rule["operator"] == "in":
        require(0 < len(value) <= 500, INVALID, "in takes 1 to 500 values")
        value = set(value)
    compare = _OPERATORS[rule["operator"]]
    return lambda record: field in record and compare(record[field], value)
