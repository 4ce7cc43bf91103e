"""One cluster's records in CMDB, always read afresh. A record is named by its table, namespace and name."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from bcs_sync.api.errors import Refused, TargetError
from bcs_sync.net.http import Malformed
from bcs_sync.systems.cmdb.kube.client import KubeClient, equal
from bcs_sync.systems.cmdb.kube.fields import HOLDER_TABLE, NAMESPACE, NODE, POD
from bcs_sync.systems.cmdb.kube.from_kubernetes import TABLES

Json = dict[str, Any]

BAD_REQUEST = (1199006, 1199010, 1199011)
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
    cluster = next((each for each in client.find("cluster", equal("uid", uid)) if each.get("uid") == uid), None)
    # A shared cluster also shows to the businesses that have a namespace in it.
    if cluster and (owner := cluster.get("bk_biz_id", client.biz_id)) != client.biz_id:
        raise TargetError(
            f"this cluster belongs to business {owner}, and business {client.biz_id} is only its guest; "
            f"set biz_id = {owner}, and name the guest in [[clusters.businesses]]"
        )
    return cluster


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

    def below(self, table: str, parents: Collection[Json]) -> Iterator[tuple[Place, Json]]:
        """All that keeps these nodes, namespaces or workloads from being deleted, ours or not."""
        ids = {each["id"] for each in parents}
        if table not in (NODE, NAMESPACE):
            pods = self._linked(POD, "bk_namespace_id", {each["bk_namespace_id"] for each in parents})
            yield from (
                (at, pod) for at, pod in pods if workload_of("", pod).table == table and pod["ref"]["id"] in ids
            )
            return
        for child in (POD, *(_WORKLOAD_TABLES if table == NAMESPACE else ())):
            try:
                yield from self._linked(child, f"bk_{table}_id", ids)
            except Refused as refusal:
                if child != _CUSTOM or refusal.code not in BAD_REQUEST:
                    raise

    def _linked(self, table: str, link: str, ids: Collection[int]) -> Iterator[tuple[Place, Json]]:
        records = self._own(self.client.find_among(table, link, ids, self._in_cluster))
        return ((place_of(table, each), each) for each in records)

    def _own(self, records: Iterable[Json]) -> Iterator[Json]:
        return (each for each in records if each.get("bk_cluster_id") == self.cluster["id"])
