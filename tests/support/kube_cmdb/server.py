"""A stand-in for CMDB's kube API, kept in memory. It replays recordings of releases 3.14.7 and 3.12.4."""

import itertools
import re
import threading
import time
from collections import defaultdict
from copy import deepcopy
from typing import Any

import orjson

from bcs_sync.net.server import NOT_FOUND, Request, Response
from tests.support.kube_cmdb import hosts as hosts
from tests.support.kube_cmdb import rules as rules
from tests.support.kube_cmdb import shapes as shapes
from tests.support.kube_cmdb.rules import INVALID, MISSING, NO_PARENT, NOT_SET, OTHER, Json, Refusal, require

RELEASES = ("3.14.7", "3.12.4")

_ROUTE = re.compile(
    r"/api/v3/(create|update|delete|find)(?:many)?/kube/(cluster|node|namespace|pod|container|workload/\w+)"
)
_HOSTS = re.compile(r"/api/v3/hosts/app/(\d+)/list_hosts")
_METHODS = {"create": "POST", "update": "PUT", "delete": "DELETE", "find": "POST"}
_UNIQUE_FIELDS = {
    "cluster": ("uid",),
    "node": ("bk_cluster_id", "name"),
    "namespace": ("bk_cluster_id", "name"),
    "workload/customResource": ("bk_namespace_id", "name", "cr_kind", "cr_api_version"),
    "pod": ("ref.id", "ref.kind", "name"),
    "container": ("bk_pod_id", "container_uid"),
}
_OLD_INDEXES = {
    "pod": "cmdb.cc_PodBase index: bkcc_unique_bk_reference_id_reference_kind_name",
    "container": "cmdb.cc_ContainerBase index: bkcc_unique_bk_pod_id_container_uid",
}
_DEPENDANTS = {"cluster": "%!s(MISSING)", "node": "no pods can exist under the node"}


def _unique_key(table: str, record: Json) -> tuple[str, str]:
    """As the server's refusal quotes it."""
    values = record | {f"ref.{name}": value for name, value in record.get("ref", {}).items()}
    names = _UNIQUE_FIELDS.get(table, ("bk_namespace_id", "name"))
    return table, ", ".join(f"{name}: {orjson.dumps(values[name]).decode()}" for name in names)


class KubeCmdb:
    def __init__(self, release: str = RELEASES[0]) -> None:
        self.businesses = set(range(2, 100))
        self.hosts: list[Json] = []
        self.tables: defaultdict[str, dict[int, Json]] = defaultdict(dict)
        self._is_old = release == "3.12.4"
        self._keys: set[tuple[str, str]] = set()
        self._ids: defaultdict[str, itertools.count[int]] = defaultdict(lambda: itertools.count(1))
        self._lock = threading.Lock()

    def add_host(self, addresses: str, *, biz_id: int = 3, cloud_id: int = 0, host_id: int | None = None) -> int:
        """Its addresses, of either family, are separated by commas."""
        host_id = host_id or 501 + len(self.hosts)
        self.hosts.append(hosts.new_host(host_id, addresses, biz_id=biz_id, cloud_id=cloud_id))
        return host_id

    def restore(self, table: str, record: Json) -> None:
        """A record as a list gave it, under its own id."""
        self._insert([(table, deepcopy({name: each for name, each in record.items() if each is not None}))])
        self.tables[table] = dict(sorted(self.tables[table].items()))
        self._ids[table] = itertools.count(max(self.tables[table]) + 1)

    def __call__(self, request: Request) -> Response:
        through_gateway, code, message, status = "x-bkapi-authorization" in request.headers, 0, "success", 200
        data: object = None
        try:
            for header, subject in (("bk_user", "user"), ("http_blueking_supplier_id", "owner_id")):
                if not through_gateway and header not in request.headers:
                    raise Refusal(rules.NO_IDENTITY, subject, status=500)
            require(isinstance(body := request.json(), dict), rules.UNDECODABLE)
            with self._lock:
                data = self._answer(request.method, request.path, body)
        except Refusal as refusal:
            code, message, status = refusal.code, str(refusal), refusal.status
            if through_gateway and code == INVALID:  # the gateway does not pass the language on
                message = message.replace("data parameter verification does not pass", "数据参数校验不通过")
        if data is NOT_FOUND:
            return Response(NOT_FOUND.body)  # with HTTP 200
        names = ("code", "message") if through_gateway else ("bk_error_code", "bk_error_msg")
        verdict = dict(zip(names, (code, message), strict=True))
        return Response(orjson.dumps({"result": not code, **verdict, "permission": None, "data": data}), status)

    def _answer(self, method: str, path: str, body: Json) -> Any:
        if route := _HOSTS.fullmatch(path):
            return hosts.list_hosts(self.hosts, int(route[1]), body)
        if path.startswith("/api/v3/biz/search/"):
            return hosts.search_businesses(self.businesses, body)
        if "/kube/" not in path:
            complaint = "rewrite request failed, unknown requested with backend process"
            raise Refusal(rules.NO_BACKEND if self._is_old else OTHER, complaint, status=500)
        if (method, path) == ("PUT", "/api/v3/update/kube/cluster/type"):
            return self._set_type(body)
        if not (route := _ROUTE.fullmatch(path)) or _METHODS[route[1]] != method:
            return NOT_FOUND
        verb, table = route.groups()
        if (verb, table) == ("update", "pod") or (table == "container" and verb != "find"):
            return NOT_FOUND
        if "/" in table and (table not in shapes.EDITABLE or (self._is_old and table == "workload/customResource")):
            require(verb != "find", INVALID, "kind")
            raise Refusal(OTHER, f"can not support this type of workload, kind: {table.removeprefix('workload/')}")
        if table == "pod" and verb != "find":
            require(len(body.get("data") or ()) == 1, OTHER, "this stand-in takes one business in a call")
            body = {"data": body["data"][0].get("pods")} | body["data"][0]
        require(body.get("bk_biz_id"), NOT_SET, "bk_biz_id")
        return getattr(self, f"_{verb}")(table, body["bk_biz_id"], body)

    def _set_type(self, body: Json) -> None:
        cluster = self._chosen("update", "cluster", body["bk_biz_id"], [body["id"]])[0]
        require(body["type"] == "SHARE_CLUSTER" or not self._guests(cluster), INVALID, "bk_cluster_id")
        cluster["type"] = body["type"]

    def _guests(self, cluster: Json) -> set[int]:
        namespaces = (each for each in self.tables["namespace"].values() if each["bk_cluster_id"] == cluster["id"])
        return {each["bk_biz_id"] for each in namespaces} - {cluster["bk_biz_id"]}

    def _may_change(self, biz_id: int, record: Json) -> bool:
        cluster = self.tables["cluster"].get(record.get("bk_cluster_id", 0), record)
        return biz_id in (record["bk_biz_id"], cluster["bk_biz_id"])

    def _parent(self, table: str, record_id: Any, code: int, subject: str = "") -> Json:
        require(record_id in self.tables[table], code, subject)
        return self.tables[table][record_id]

    def _find(self, table: str, biz_id: int, body: Json) -> Json:
        page, pod_id = body.get("page") or {}, body.get("bk_pod_id")
        require(pod_id or table != "container" or not self._is_old, NOT_SET, "bk_pod_id")
        matches = rules.matcher(body.get("filter"))
        records = (
            each
            for each in self.tables[table].values()
            if (not pod_id or each["bk_pod_id"] == pod_id)
            and matches(each)
            and (self._may_change(biz_id, each) or (table == "cluster" and biz_id in self._guests(each)))
        )
        if page.get("enable_count"):
            require(not any(map(page.get, ("start", "limit", "sort"))), INVALID, "page")
            return {"count": sum(1 for _ in records), "info": []}
        require(page.get("limit"), NOT_SET if self._is_old else MISSING, "page.limit")
        require(page["limit"] <= 500, rules.PAGE_TOO_LARGE)
        found = list(itertools.islice(records, start := page.get("start", 0), start + page["limit"]))
        if table == "node":
            in_use = {pod["bk_node_id"] for pod in self.tables["pod"].values()}
            found = [each | {"has_pod": each["id"] in in_use} for each in found]
        if fields := body.get("fields"):
            blank = {"bk_supplier_account": ""} if table in ("cluster", "container") else {}
            found = [blank | {name: each[name] for name in fields if name in each} for each in found]
        return {"count": 0, "info": found}

    def _create(self, table: str, biz_id: int, body: Json) -> Json:
        rules.check_batch("create", table, given := [body] if table == "cluster" else body.get("data") or [])
        records = [shapes.new_record(table, each) for each in given]
        for each in given:
            rules.check_new(table, each)
            if table == "namespace" and (cluster := self.tables["cluster"].get(each.get("bk_cluster_id", 0))):
                require(cluster["bk_biz_id"] == biz_id or cluster["type"] == "SHARE_CLUSTER", INVALID, "type")
        # From here on, a failed call uses up its ids.
        records = [self._stamped(table, record) for record in records]
        new = []
        for record, each in zip(records, given, strict=True):
            record |= self._links(table, biz_id, each)
            new.append((table, record))
            for container in record.pop("containers", ()):
                links = {name: record[name] for name in ("bk_biz_id", "bk_cluster_id", "bk_namespace_id")}
                links |= {"bk_pod_id": record["id"], "ref": each["spec"]["ref"]}
                new.append(("container", self._stamped("container", container | links)))
        self._insert(new)
        return {"id": records[0]["id"]} if table == "cluster" else {"ids": [record["id"] for record in records]}

    def _stamped(self, table: str, record: Json) -> Json:
        stamps = dict.fromkeys(("creator", "modifier"), "admin") | {"bk_supplier_account": "0"}
        times = dict.fromkeys(("create_time", "last_time"), int(time.time()))
        return record | stamps | times | {"id": next(self._ids[table])}

    def _insert(self, new: list[tuple[str, Json]]) -> None:
        keys = set()
        for table, record in new:
            if (key := _unique_key(table, record)) in keys or key in self._keys:
                raise self._duplicate(*key)
            keys.add(key)
        self._keys |= keys
        for table, record in new:
            self.tables[table][record["id"]] = record

    def _duplicate(self, table: str, key: str) -> Refusal:
        if not self._is_old:
            return Refusal(rules.DUPLICATE, key)
        if index := _OLD_INDEXES.get(table):
            cause = f"E11000 duplicate key error collection: {index} dup key: {{ {key} }}"
            return Refusal(OTHER, f"bulk write exception: write errors: [{cause}]")
        if table == "node":
            return Refusal(INVALID, "duplicate node name has been created")
        return Refusal(rules.NOT_INSERTED)

    def _links(self, table: str, biz_id: int, given: Json) -> Json:
        if table == "cluster":
            return {"bk_biz_id": biz_id}
        if table == "pod":
            return self._links_of_pod(biz_id, given["spec"])
        if "/" in table:
            return self._below(self._parent("namespace", given.get("bk_namespace_id"), NO_PARENT), biz_id)
        code = INVALID if table == "node" else NO_PARENT
        cluster = self._parent("cluster", given.get("bk_cluster_id"), code, "bk_cluster_id")
        if table == "node":
            require(cluster["bk_biz_id"] == biz_id, INVALID, "bk_cluster_id")
            own = (host["bk_host_id"] for host in self.hosts if host["bk_biz_id"] == biz_id)
            require(given.get("bk_host_id") in own, INVALID, "bk_host_id")
        return {"bk_biz_id": biz_id, "bk_cluster_id": cluster["id"], "cluster_uid": cluster["uid"]}

    def _below(self, namespace: Json, biz_id: int) -> Json:
        require(self._may_change(biz_id, namespace), INVALID, "bk_biz_id")
        inherited = {name: namespace[name] for name in ("bk_biz_id", "bk_cluster_id", "cluster_uid")}
        return inherited | {"bk_namespace_id": namespace["id"], "namespace": namespace["name"]}

    def _links_of_pod(self, biz_id: int, spec: Json) -> Json:
        namespace, node = (self._parent(each, spec[f"bk_{each}_id"], INVALID, each) for each in ("namespace", "node"))
        workload = self._parent(f"workload/{spec['ref']['kind']}", spec["ref"]["id"], INVALID, "workload")
        require(workload["bk_namespace_id"] == namespace["id"], INVALID, "workload")
        require(node["bk_cluster_id"] == namespace["bk_cluster_id"] == spec["bk_cluster_id"], INVALID, "node")
        links = {"bk_node_id": node["id"], "node_name": node["name"], "ref": spec["ref"] | {"name": workload["name"]}}
        return links | self._below(namespace, biz_id)

    def _chosen(self, verb: str, table: str, biz_id: int, ids: Any) -> list[Json]:
        rules.check_batch(verb, table, ids)
        records = [self.tables[table][each] for each in set(ids) if each in self.tables[table]]
        own = [each for each in records if self._may_change(biz_id, each)]
        if verb == "update" and table in ("cluster", "node"):
            require(len(own) == len(ids), OTHER, f"the {table}IDs must all be under the given business")
        if (verb, table) == ("delete", "cluster"):
            require(own, OTHER, "node ids exist in different businesses")
        if verb == "update" and "/" in table:
            require(records, OTHER, "no workload founded")
        require(len(own) == len(records), INVALID, "bk_biz_id")
        return records

    def _update(self, table: str, biz_id: int, body: Json) -> None:
        changes = shapes.changes(table, body["data"])
        for name in shapes.NOT_EDITABLE.get(table, ()):
            require(name not in body["data"], MISSING, name)
        has_no_address = changes.get("internal_ip") == changes.get("external_ip") == []
        require(not has_no_address, MISSING, "internal_ip or external_ip")
        for record in self._chosen("update", table, biz_id, body.get("ids")):
            record.update(changes, last_time=int(time.time()))

    def _delete(self, table: str, biz_id: int, body: Json) -> None:
        ids = {record["id"] for record in self._chosen("delete", table, biz_id, body.get("ids"))}
        if "/" in table:
            references = (pod["ref"] for pod in self.tables["pod"].values())
            used = {each["id"] for each in references if f"workload/{each['kind']}" == table}
        else:
            others = (records for name, records in self.tables.items() if name != "container")
            used = {record.get(f"bk_{table}_id") for records in others for record in records.values()}
        require(ids.isdisjoint(used), INVALID, _DEPENDANTS.get(table, "id"))
        gone = [(table, each) for each in ids]
        if table == "pod":
            gone += [("container", at) for at, each in self.tables["container"].items() if each["bk_pod_id"] in ids]
        for name, record_id in gone:
            self._keys.discard(_unique_key(name, self.tables[name].pop(record_id)))
