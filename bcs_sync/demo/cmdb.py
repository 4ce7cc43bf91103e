"""A stand-in for CMDB's 2020 pod API and its topology route, kept in memory. It accepts what CMDB accepts."""

import itertools
import operator
import re
import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import orjson

from bcs_sync.net.server import NOT_FOUND, Request, Response

Pod = dict[str, Any]

MESSAGES = {
    1118401: "Failed to obtain module parameters",
    1118403: "Illegal update conditions",
    1199006: "'%s' data parameter verification does not pass",
    1199007: "'%s' must be a string type",
    1199008: "'%s' cannot be omitted",
    1199010: "'%s' unassigned",
    1199014: "duplicated instances exist, fields [%s] duplicated",
    1199015: "Data out of bounds",
    1199016: "'%s' Field regular check failed",
    1199019: "No relevant data found",
    1199027: "'%s' authorization information query failed",
    1199998: "Unknown or unrecognized error",
    1199999: "'container' Internal Server Error",
}

_NUMBERS = ("bk_biz_id", "bk_module_id", "bk_cloud_id")
_REQUIRED = tuple(f"bk_pod_{x}" for x in ("name", "namespace", "cluster", "uuid", "workloadtype", "workloadname"))
_SHORT = _REQUIRED + tuple(f"bk_pod_{x}" for x in ("clustertype", "networkmode", "networktype", "status"))
_PAIRS = ("bk_pod_labels", "bk_pod_annotations")
_LONG = (*_PAIRS, "bk_pod_containers", "bk_pod_volumes")
_ADDRESSES = ("bk_host_innerip", "bk_pod_ip")
_TIMES = ("bk_pod_create_time", "bk_pod_start_time")

_OCTET = r"(25[0-5]|2[0-4]\d|1?\d?\d)"
_STRING = r'"(?:[^"\\\s]|\\\S)*"'
_PATTERNS = dict.fromkeys(_ADDRESSES, rf"{_OCTET}(\.{_OCTET}){{3}}") | dict.fromkeys(
    _PAIRS, rf'(?!\{{{_STRING}:""\}}$)\{{({_STRING}:{_STRING}(,{_STRING}:{_STRING})*)?\}}'
)

Node = dict[str, Any]

_PODS = re.compile(r"/api/v3/(\w+)/container/bk_biz_id/(\d+)/pod")
_TOPOLOGY = re.compile(r"/api/v3/find/topoinst_with_statistics/biz/(\d+)")
_UNIQUE_KEYS = (("bk_pod_name", "bk_pod_namespace", "bk_pod_cluster"), ("bk_pod_uuid",))
_OPERATORS = {"equal": operator.eq, "not_equal": operator.ne, "greater": operator.gt, "less": operator.lt}
_REQUIRED_HEADERS = {"bk_user": "user", "http_blueking_supplier_id": "owner_id"}


class Refusal(Exception):
    def __init__(self, code: int, field: str = "%s") -> None:
        self.code = code
        self.field = field


def known_fields(given: Pod) -> Pod:
    known = _NUMBERS + _SHORT + _LONG + _ADDRESSES + _TIMES
    return {name: value.strip() if isinstance(value, str) else value for name, value in given.items() if name in known}


def with_blanks(given: Pod) -> Pod:
    return dict.fromkeys(_SHORT + _LONG + _ADDRESSES, "") | dict.fromkeys(_TIMES) | known_fields(given)


def check(pod: Pod) -> None:
    if any(not isinstance(pod.get(name), int) for name in _NUMBERS):
        raise Refusal(1199010)
    for name in _SHORT + _LONG + _ADDRESSES:
        text = pod[name]
        if not isinstance(text, str):
            raise Refusal(1199007)
        if name in _REQUIRED and not text:
            raise Refusal(1199010)
        if len(text.encode()) > (256 if name in _SHORT else 2000):
            raise Refusal(1199015)
        if text and name in _PATTERNS and not re.fullmatch(_PATTERNS[name], text, re.ASCII):
            raise Refusal(1199016, name)
    if not all(_is_time(pod[name]) for name in _TIMES if pod[name]):
        raise Refusal(1199006)


def _is_time(text: Any) -> bool:
    try:
        return str(datetime.fromisoformat(text)) == text and len(text) == 19
    except (TypeError, ValueError):
        return False


def node(level: str, instance_id: int, name: str, *children: Node) -> Node:
    """One node of a business's topology."""
    return {
        "bk_inst_id": instance_id,
        "bk_inst_name": name,
        "bk_obj_id": level,
        "bk_obj_name": "business" if level == "biz" else level,
        "default": 0,
        "host_count": 0,
        **({"host_apply_enabled": False, "host_apply_rule_count": 0} if level == "module" else {}),
        "child": list(children),
    }


def sample_business() -> Node:
    default_set = node("set", 11, "bkbcs", node("module", 59, "bkbcs"))
    return node("biz", 3, "arcade", default_set, node("set", 12, "接入层", node("module", 60, "网关")))


def _module_ids(tree: Node) -> Iterator[int]:
    if tree["bk_obj_id"] == "module":
        yield tree["bk_inst_id"]
    for child in tree["child"]:
        yield from _module_ids(child)


def _envelope(data: Any = None, *, code: int = 0, message: str = "success", status: int = 200) -> Response:
    body = {"result": not code, "bk_error_code": code, "bk_error_msg": message, "permission": None, "data": data}
    return Response(orjson.dumps(body), status)


def _unique_keys(pod: Pod) -> list[tuple[Any, ...]]:
    return [tuple(pod[name] for name in key) for key in _UNIQUE_KEYS if all(name in pod for name in key)]


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class CmdbStandIn:
    def __init__(self, *businesses: Node) -> None:
        self.businesses = {business["bk_inst_id"]: business for business in businesses}
        self._pods: dict[int, Pod] = {}
        self._by_unique_key: dict[tuple[Any, ...], Pod] = {}
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._verbs = {
            ("POST", "create"): self._create,
            ("POST", "createmany"): self._create_many,
            ("PUT", "update"): self._update,
            ("DELETE", "delete"): self._delete,
            ("POST", "findmany"): self._find,
        }

    def __call__(self, request: Request) -> Response:
        for header, what in _REQUIRED_HEADERS.items():
            if not request.headers.get(header):
                return _envelope(code=1199027, message=MESSAGES[1199027] % what, status=500)
        if request.method == "POST" and (route := _TOPOLOGY.fullmatch(request.path)):
            business = self.businesses.get(int(route[1]))
            return _envelope([business] if business else [])
        route = _PODS.fullmatch(request.path)
        if not route or not (verb := self._verbs.get((request.method, route[1]))):
            return NOT_FOUND
        try:
            with self._lock:
                return _envelope(verb(int(route[2]), request.json()))
        except Refusal as refusal:
            return _envelope(code=refusal.code, message=MESSAGES[refusal.code])
        except (AttributeError, KeyError, TypeError):
            return _envelope(code=1199998, message=MESSAGES[1199998])

    def _require_module(self, biz_id: int, pod: Pod) -> None:
        if biz_id not in self.businesses or pod.get("bk_module_id") not in set(_module_ids(self.businesses[biz_id])):
            raise Refusal(1118401)

    def _store(self, pod: Pod, *, replacing: Pod | None = None) -> None:
        check(pod)
        if any(self._by_unique_key.get(key, replacing) is not replacing for key in _unique_keys(pod)):
            raise Refusal(1199014)
        if replacing:
            self._remove(replacing)
        else:
            pod |= {"bk_pod_id": next(self._ids), "create_time": _now()}
        pod["last_time"] = _now()
        self._pods[pod["bk_pod_id"]] = pod
        self._by_unique_key.update(dict.fromkeys(_unique_keys(pod), pod))

    def _remove(self, pod: Pod) -> None:
        del self._pods[pod["bk_pod_id"]]
        for key in _unique_keys(pod):
            del self._by_unique_key[key]

    def _matching(self, biz_id: int, condition: Pod) -> Pod | None:
        if not (keys := _unique_keys(condition)):
            raise Refusal(1118403)
        pod = self._by_unique_key.get(keys[0])
        return pod if pod and (condition | {"bk_biz_id": biz_id}).items() <= pod.items() else None

    def _new_pod(self, biz_id: int, given: Pod) -> Pod:
        self._require_module(biz_id, given)
        return with_blanks(given) | {"bk_biz_id": biz_id, "bk_supplier_account": "0"}

    def _create(self, biz_id: int, body: Any) -> Any:
        pod = self._new_pod(biz_id, body["pod"])
        self._store(pod)
        return {"created": {"origin_index": 0, "id": pod["bk_pod_id"]}}

    def _create_many(self, biz_id: int, body: Any) -> Any:
        if "pod_list" not in body:
            raise Refusal(1199008)
        pods = [self._new_pod(biz_id, given) for given in body["pod_list"]]
        if len({pod["bk_module_id"] for pod in pods}) < len(pods):
            raise Refusal(1199999)
        created, refused = [], []
        for index, pod in enumerate(pods):
            try:
                self._store(pod)
                created.append({"origin_index": 0, "id": pod["bk_pod_id"]})
            except Refusal as refusal:
                message = MESSAGES[refusal.code].replace("%s", refusal.field)
                refused.append({"code": refusal.code, "message": message, "data": pod, "origin_index": index})
        return {"created": created or None, "repeated": None, "exception": refused or None}

    def _update(self, biz_id: int, body: Any) -> Any:
        if not (pod := self._matching(biz_id, body["condition"])):
            raise Refusal(1199019)
        self._store(pod | known_fields(body["data"]), replacing=pod)
        return {"updated_count": 1}

    def _delete(self, biz_id: int, body: Any) -> Any:
        if pod := self._matching(biz_id, body["condition"]):
            self._remove(pod)
        return {"deleted_count": int(pod is not None)}

    def _find(self, biz_id: int, body: Any) -> Any:
        pods = [pod for pod in self._pods.values() if pod["bk_biz_id"] == biz_id]
        for rule in body.get("pod_property_filter", {}).get("rules", ()):
            holds = _OPERATORS[rule["operator"]]
            pods = [pod for pod in pods if holds(pod[rule["field"]], rule["value"])]
        page = body.get("page", {})
        order = page.get("sort") or "bk_pod_id"
        pods.sort(key=operator.itemgetter(order.lstrip("-")), reverse=order.startswith("-"))
        shown = pods[page.get("start", 0) :][: page.get("limit") or None]
        if fields := body.get("fields"):
            shown = [{name: pod[name] for name in fields} for pod in shown]
        return {"count": len(pods), "info": shown}
