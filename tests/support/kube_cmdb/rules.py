"""What CMDB's kube API accepts, and the words in which it refuses: limits, required fields and filters."""

import operator
from collections.abc import Callable, Collection
from typing import Any

Json = dict[str, Any]

UNDECODABLE, INVALID, NOT_SET, MISSING, DUPLICATE, NOT_INSERTED = 1199000, 1199006, 1199010, 1199011, 1199014, 1199018
NO_PARENT, NO_IDENTITY, BATCH_TOO_LARGE, NO_BACKEND, PAGE_TOO_LARGE = 1199019, 1199027, 1199035, 1199037, 1199059
OTHER, HOST_QUERY_FAILED = 1199998, 1110001

_MESSAGES = {
    UNDECODABLE: "Deserializing JSON data failed",
    INVALID: "'{}' data parameter verification does not pass",
    NOT_SET: "'{}' unassigned",
    MISSING: "'{}' the parameter is invalid or does not exist",
    DUPLICATE: "duplicated instances exist, fields [ {} ] duplicated",
    NOT_INSERTED: "New data failed",
    NO_PARENT: "No relevant data found",
    NO_IDENTITY: "'{}' authorization information query failed",
    PAGE_TOO_LARGE: "page limit is exceeded. suggestion 200",
    HOST_QUERY_FAILED: "Query Host Failed",
}
_FILTER_FIELDS = {
    *("id", "name", "uid", "namespace", "cluster_uid", "node_name"),
    *("bk_cluster_id", "bk_namespace_id", "bk_node_id", "bk_host_id", "bk_pod_id"),
}
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "equal": operator.eq,
    "greater": operator.gt,
    "in": lambda value, values: value in values,
}


class Refusal(Exception):
    def __init__(self, code: int, subject: str = "", *, status: int = 200) -> None:
        super().__init__(_MESSAGES.get(code, "{}").format(subject))
        self.code, self.status = code, status


def require(condition: object, code: int, subject: str = "") -> None:
    if not condition:
        raise Refusal(code, subject)


def check_batch(verb: str, table: str, items: Any) -> None:
    require(isinstance(items, list) and items, NOT_SET, "data" if verb == "create" else "ids")
    limit = {"cluster": 10, "node": 100}.get(table, 200)
    complaint = f" {'pods' if table == 'pod' else 'data'} exceed the limit {limit}"
    if (verb, table) == ("delete", "node"):
        complaint = " ids exceed the limit 10"  # though it takes 100
    if verb == "update" and table.startswith("workload/"):
        limit -= 1
    require(len(items) <= limit, BATCH_TOO_LARGE, complaint)


def check_new(table: str, given: Json) -> None:
    """What is checked before any record is looked up."""
    if table == "pod":
        return _check_new_pod(given)
    if table == "namespace":
        require(given.get("name"), NOT_SET, "name")
    require("name" in given, MISSING, "name")
    if table == "cluster":
        require(given.get("uid"), MISSING, "uid")
        require(given.get("type") in ("INDEPENDENT_CLUSTER", "SHARE_CLUSTER"), MISSING, "type")
    elif table == "node":
        has_address = given.get("internal_ip") or given.get("external_ip")
        require(has_address, MISSING, "external_ip and internal_ip cannot be null at the same time")
    elif table == "workload/customResource":
        for name in ("cr_kind", "cr_api_version"):
            require(given.get(name), MISSING, name)
    return None


def _check_new_pod(given: Json) -> None:
    spec = given.get("spec") or {}
    for link in ("cluster", "namespace", "node"):
        require(spec.get(f"bk_{link}_id"), MISSING, f"{link} id must be set")
    require(spec.get("ref"), MISSING, "ref must be set")
    for name, subject in (("name", "pod name"), ("operator", "pod operator"), ("bk_host_id", "host id")):
        require(given.get(name), NOT_SET, subject)
    for container in given.get("containers") or ():
        for name in ("name", "container_uid"):
            require(container.get(name), MISSING, name)
        require(container.get("image") is not None, MISSING, "image")


def matcher(rule: Json | None, fields: Collection[str] = _FILTER_FIELDS) -> Callable[[Json], bool]:
    if not rule:
        return lambda _: True
    if "rules" in rule:
        require(0 < len(rule["rules"]) <= 50, INVALID, "rules")
        tests, combine = [matcher(each, fields) for each in rule["rules"]], all if rule["condition"] == "AND" else any
        return lambda record: combine(test(record) for test in tests)
    field, value = rule["field"], rule["value"]
    require(field in fields, INVALID, f"rule field: {field} is not exist in the expr option")
    require(rule["operator"] in _OPERATORS, INVALID, "operator")
    if rule["operator"] == "in":
        complaint = f"{field} validate failed, in operator's value is invalid, err: "
        require(value, INVALID, complaint + "value is empty")
        require(len(value) <= 500, INVALID, complaint + f"elements length {len(value)} exceeds maximum 500")
        value = set(value)
    compare = _OPERATORS[rule["operator"]]
    return lambda record: field in record and compare(record[field], value)
