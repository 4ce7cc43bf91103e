"""A stand-in for CMDB's kube API, kept in memory. It follows the server's source, and no recording."""

import itertools
import re
import threading
from collections import defaultdict
from typing import Any

import orjson

from sandbox import _kube_rules as rules
from sandbox._http import NOT_FOUND, Request, Response
from sandbox._kube_rules import INVALID, MISSING, NO_PARENT, NOT_SET, OTHER, WORKLOADS, Json, Refusal, picked, require

_ROUTE = re.compile(
    r"/api/v3/(create|update|delete|find)(?:many)?/kube/(cluster|node|namespace|pod|container|workload/\w+)"
)
_HOSTS = re.compile(r"/api/v3/hosts/app/(\d+)/list_hosts")
_METHODS = {"create": "POST", "update": "PUT", "delete": "DELETE", "find": "POST"}


def _unique_key(table: str, record: Json) -> tuple[Any, ...]:
    if table == "pod":
        return table, record["ref"]["kind"], record["ref"]["id"], record["name"]
    return table, record.get("uid") or (record["bk_cluster_id"], record.get("bk_namespace_id"), record["name"])


class KubeCmdb:
    def __init__(self) -> None:
        self.hosts: list[Json] = []
        self.tables: defaultdict[str, dict[int, Json]] = defaultdict(dict)
        self.lists_containers_by_pod_only = False  # as before 3.13.10
        self._keys: set[tuple[Any, ...]] = set()
        self._ids: defaultdict[str, itertools.count[int]] = defaultdict(lambda: itertools.count(1))
        self._lock = threading.Lock()

    def add_host(self, address: str, *, biz_id: int = 3, cloud_id: int = 0) -> int:
        host = {
            "bk_host_id": 501 + len(self.hosts),
            "bk_host_innerip": address,
            "bk_cloud_id": cloud_id,
            "bk_biz_id": biz_id,
        }
        self.hosts.append(host)
        return 500 + len(self.hosts)

    def __call__(self, request: Request) -> Response:
        through_gateway, code, message = "x-bkapi-authorization" in request.headers, 0, "success"
        data: object = None
        try:
            require(
                through_gateway or {"bk_user", "http_blueking_supplier_id"} <= request.headers.keys(),
                rules.NO_IDENTITY,
                "no user",
            )
            require(isinstance(body := request.json(), dict), rules.UNDECODABLE, "the body cannot be decoded")
            with self._lock:
                data = self._answer(request.method, request.path, body)
        except Refusal as refusal:
            code, message = refusal.code, str(refusal)
        if data is NOT_FOUND:
            return NOT_FOUND
        names = ("code", "message") if through_gateway else ("bk_error_code", "bk_error_msg")
        envelope = {
            "result": not code,
            **dict(zip(names, (code, message), strict=True)),
            "permission": None,
            "data": data,
        }
        return Response(orjson.dumps(envelope), 500 if code == rules.NO_IDENTITY else 200)

    def _answer(self, method: str, path: str, body: Json) -> Any:
        if hosts := _HOSTS.fullmatch(path):
            matches = rules.matcher(body.get("host_property_filter"))
            own = (host for host in self.hosts if host["bk_biz_id"] == int(hosts[1]))
            found = [
                host
                for host in own
                if any(matches({"bk_host_innerip": ip}) for ip in host["bk_host_innerip"].split(","))
            ]
            return {"count": len(found), "info": found}
        if (method, path) == ("PUT", "/api/v3/update/kube/cluster/type"):
            return self._parent("cluster", body["id"], OTHER).update(type=body["type"])
        if not (route := _ROUTE.fullmatch(path)) or _METHODS[route[1]] != method:
            return NOT_FOUND
        verb, table = route.groups()
        require(table in WORKLOADS or "/" not in table, OTHER, "the workload kind is unknown")
        if table == "pod" and verb != "find":
            require(len(body.get("data") or ()) == 1, NOT_SET, "this stand-in takes one business in a call")
            body = {"data": body["data"][0].get("pods")} | body["data"][0]
        require(body.get("bk_biz_id"), NOT_SET, "bk_biz_id is not set")
        return getattr(self, f"_{verb}")(table, body["bk_biz_id"], body)

    def _sees(self, biz_id: int, record: Json) -> bool:
        cluster = self.tables["cluster"].get(record.get("bk_cluster_id", 0), record)
        return biz_id in (record["bk_biz_id"], cluster["bk_biz_id"])

    def _parent(self, table: str, record_id: Any, code: int) -> Json:
        require(record_id in self.tables[table], code, f"the {table} does not exist")
        return self.tables[table][record_id]

    def _find(self, table: str, biz_id: int, body: Json) -> Json:
        page, matches = body.get("page") or {}, rules.matcher(body.get("filter"))
        require(page.get("limit"), MISSING, "page.limit is missing")
        require(page["limit"] <= 500, rules.PAGE_TOO_LARGE, "the page is too large")
        pod_id = body.get("bk_pod_id")
        require(
            pod_id or table != "container" or not self.lists_containers_by_pod_only, MISSING, "bk_pod_id is missing"
        )
        records = (each for each in self.tables[table].values() if matches(each) and self._sees(biz_id, each))
        records = (each for each in records if not pod_id or each["bk_pod_id"] == pod_id)
        return {
            "count": 0,
            "info": list(itertools.islice(records, start := page.get("start", 0), start + page["limit"])),
        }

    def _create(self, table: str, biz_id: int, body: Json) -> Json:
        rules.check_batch("create", table, given := [body] if table == "cluster" else body.get("data"))
        assert given is not None
        records = [self._new(table, biz_id, each) for each in given]
        keys = {_unique_key(table, record) for record in records}
        require(len(keys) == len(records) and keys.isdisjoint(self._keys), rules.DUPLICATE, "the key is a duplicate")
        self._keys |= keys
        for record in records:
            self._insert(table, record)
            for container in record.pop("containers", ()):
                links = {name: record[name] for name in ("bk_biz_id", "bk_cluster_id", "bk_namespace_id")}
                self._insert("container", container | links | {"bk_pod_id": record["id"]})
        return {"id": records[0]["id"]} if table == "cluster" else {"ids": [record["id"] for record in records]}

    def _insert(self, table: str, record: Json) -> None:
        record["id"] = next(self._ids[table])
        self.tables[table][record["id"]] = record

    def _new(self, table: str, biz_id: int, given: Json) -> Json:
        if table == "pod":
            return self._new_pod(biz_id, given)
        require("name" in given, MISSING, "name is missing")
        record = picked(given, ["name", *rules.EDITABLE[table]]) | {"bk_biz_id": biz_id}
        if table == "cluster":
            require(
                given.get("uid") and given.get("type") in ("INDEPENDENT_CLUSTER", "SHARE_CLUSTER"),
                MISSING,
                "uid or type",
            )
            return record | picked(given, ["type", *rules.NOT_EDITABLE[table]])
        if table in WORKLOADS:
            return record | self._below(self._parent("namespace", given.get("bk_namespace_id"), NO_PARENT), biz_id)
        cluster = self._parent("cluster", given.get("bk_cluster_id"), INVALID if table == "node" else NO_PARENT)
        is_shared = table == "namespace" and cluster["type"] == "SHARE_CLUSTER"
        require(cluster["bk_biz_id"] == biz_id or is_shared, INVALID, "the cluster is of another business")
        if table == "node":
            hosts = {(host["bk_host_id"], host["bk_biz_id"]) for host in self.hosts}
            require((given.get("bk_host_id"), biz_id) in hosts, INVALID, "the host is not of this business")
            require(given.get("internal_ip") or given.get("external_ip"), MISSING, "internal_ip is missing")
            record["bk_host_id"] = given["bk_host_id"]
        return record | {"bk_cluster_id": cluster["id"], "cluster_uid": cluster["uid"]}

    def _below(self, namespace: Json, biz_id: int) -> Json:
        require(self._sees(biz_id, namespace), INVALID, "the namespace is of another business")
        inherited = picked(namespace, ["bk_biz_id", "bk_cluster_id", "cluster_uid"])
        return inherited | {"bk_namespace_id": namespace["id"], "namespace": namespace["name"]}

    def _new_pod(self, biz_id: int, given: Json) -> Json:
        spec, containers = given.get("spec") or {}, given.get("containers") or []
        require(
            all(map(spec.get, ("bk_cluster_id", "bk_namespace_id", "bk_node_id", "ref"))), MISSING, "spec is invalid"
        )
        require(
            all(map(given.get, ("name", "operator", "bk_host_id"))), NOT_SET, "name, operator or bk_host_id is not set"
        )
        for container in containers:
            require(not container.keys() & {"limits", "requests"}, rules.UNDECODABLE, "a quantity cannot be decoded")
            require(
                container.get("name") and container.get("container_uid") and "image" in container, MISSING, "container"
            )
        require(
            len({each["container_uid"] for each in containers}) == len(containers), rules.DUPLICATE, "container_uid"
        )
        namespace, node = (self._parent(table, spec[f"bk_{table}_id"], INVALID) for table in ("namespace", "node"))
        workload = self._parent(f"workload/{spec['ref']['kind']}", spec["ref"]["id"], INVALID)
        require(workload["bk_namespace_id"] == namespace["id"], INVALID, "the workload is of another namespace")
        require(
            node["bk_cluster_id"] == namespace["bk_cluster_id"] == spec["bk_cluster_id"], INVALID, "another cluster"
        )
        links = {"bk_node_id": node["id"], "node_name": node["name"], "ref": spec["ref"] | {"name": workload["name"]}}
        own = picked(given, rules.POD_FIELDS) | {
            "containers": [picked(each, rules.CONTAINER_FIELDS) for each in containers]
        }
        return own | links | self._below(namespace, biz_id)

    def _chosen(self, verb: str, table: str, biz_id: int, body: Json) -> list[Json]:
        rules.check_batch(verb, table, body.get("ids"))
        records = [self.tables[table][each] for each in set(body["ids"]) if each in self.tables[table]]
        require(all(self._sees(biz_id, each) for each in records), INVALID, "a record is of another business")
        return records

    def _update(self, table: str, biz_id: int, body: Json) -> None:
        require(table in rules.EDITABLE, OTHER, f"a {table} cannot be updated")
        require(rules.NOT_EDITABLE.get(table, set()).isdisjoint(body["data"]), MISSING, "a field is not editable")
        records = self._chosen("update", table, biz_id, body)
        least = {"namespace": 0, "node": len(body["ids"]), "cluster": len(body["ids"])}.get(table, 1)
        require(len(records) >= least, OTHER, "a record does not exist")
        for record in records:
            record.update(picked(body["data"], rules.EDITABLE[table]))

    def _delete(self, table: str, biz_id: int, body: Json) -> None:
        ids = {record["id"] for record in self._chosen("delete", table, biz_id, body)}
        if table in WORKLOADS:
            used = {
                pod["ref"]["id"] for pod in self.tables["pod"].values() if f"workload/{pod['ref']['kind']}" == table
            }
        else:
            others = (records for name, records in self.tables.items() if name != "container")
            used = {record.get(f"bk_{table}_id") for records in others for record in records.values()}
        require(ids.isdisjoint(used), INVALID, "a record has dependants")
        for record_id in ids:
            self._keys.remove(_unique_key(table, self.tables[table].pop(record_id)))
        if table == "pod":
            self.tables["container"] = {
                at: each for at, each in self.tables["container"].items() if each["bk_pod_id"] not in ids
            }
