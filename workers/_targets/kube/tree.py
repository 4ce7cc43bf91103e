"""One cluster's records in CMDB, always read afresh. A record is named by its table, namespace and name."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from bcs_sync._batches import batched
from bcs_sync._clients.cmdb_kube import KubeClient, equal
from bcs_sync._clients.http import Malformed, Refused
from workers._targets.kube.fields import HOLDER_TABLE, NAMESPACE, NODE, POD
from workers._targets.kube.from_kubernetes import TABLES

Json = dict[str, Any]

_BAD_REQUEST = (1199006, 1199010, 1199011)
_CUSTOM = "workload/customResource"  # from 3.14.7
_WORKLOAD_TABLES = (
    *(table for table in TABLES.values() if table.startswith("workload/")),
    HOLDER_TABLE,
    _CUSTOM,
)


class Place(NamedTuple):
    table: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.table.removeprefix('workload/')} {self.name}"


def place_of(table: str, record: Json) -> Place:
    namespace, name = "" if table in (NODE, NAMESPACE) else record.get("namespace"), record.get("name", "")
    if not (isinstance(namespace, str) and isinstance(name, str)):
        raise Malformed("records with a namespace and a name")
    return Place(table, namespace, name)


def workload_of(namespace: str, pod: Json) -> Place:
    reference = pod.get("ref") or {}
    return Place(f"workload/{reference.get('kind')}", namespace, reference.get("name", ""))


def parents_of(place: Place, record: Json) -> list[Place]:
    namespace = [Place(NAMESPACE, "", place.namespace)] if place.namespace else []
    if place.table != POD:
        return namespace
    return [*namespace, Place(NODE, "", record.get("node_name", "")), workload_of(place.namespace, record)]


def find_cluster(client: KubeClient, uid: str) -> Json | None:
    return next((each for each in client.find("cluster", equal("uid", uid)) if each.get("uid") == uid), None)


class Tree:
    def __init__(self, client: KubeClient, cluster: Json, tables: Collection[str]) -> None:
        """`tables` are those that we own. A pod under any other workload is someone else's."""
        self.client, self.cluster, self._tables = client, cluster, tables
        # The workload of each pod that `at` has passed over as someone else's.
        self.foreign_pods: dict[Place, Place] = {}
        self._in_cluster = equal("bk_cluster_id", cluster["id"])

    def is_ours(self, table: str, record: Json) -> bool:
        return (workload_of("", record).table if table == POD else table) in self._tables

    def every(self, table: str, *rules: Json) -> Iterator[Json]:
        return self._own(self.client.find(table, self._in_cluster, *rules))

    def at(self, places: Iterable[Place]) -> dict[Place, list[Json]]:
        """Our records there. Only a pod's name can occur twice."""
        wanted, found = set(places), defaultdict(list)
        for table in {place.table for place in wanted}:
            names = (place.name for place in wanted if place.table == table)
            for record in self._own(self.client.find_among(table, "name", names, self._in_cluster)):
                if (place := place_of(table, record)) in wanted and self.is_ours(table, record):
                    found[place].append(record)
                elif place in wanted:
                    self.foreign_pods[place] = workload_of(place.namespace, record)
        return dict(found)

    def below(self, parent_table: str, parent_id: int) -> Iterator[tuple[str, Json]]:
        """All that keeps a node or a namespace from being deleted, ours or not."""
        for table in (POD, *(_WORKLOAD_TABLES if parent_table == NAMESPACE else ())):
            try:
                yield from ((table, each) for each in self.every(table, equal(f"bk_{parent_table}_id", parent_id)))
            except Refused as refusal:
                if table != _CUSTOM or refusal.code not in _BAD_REQUEST:
                    raise

    def with_containers(self, pods: Iterable[Json]) -> Iterator[Json]:
        for chunk in batched(pods, 500):
            by_id: dict[Any, Json] = {pod["id"]: pod | {"containers": []} for pod in chunk}
            for container in self._containers(by_id):
                if pod := by_id.get(container.get("bk_pod_id")):
                    pod["containers"].append(container)
            yield from by_id.values()

    def _containers(self, pod_ids: Collection[int]) -> list[Json]:
        try:
            return list(self.client.find_among("container", "bk_pod_id", pod_ids))
        except Refused as refusal:
            if refusal.code not in _BAD_REQUEST:
                raise
        # Before 3.13.10, it lists only one pod's.
        return [each for pod_id in pod_ids for each in self.client.find("container", bk_pod_id=pod_id)]

    def _own(self, records: Iterable[Json]) -> Iterator[Json]:
        return (each for each in records if each.get("bk_cluster_id") == self.cluster["id"])
