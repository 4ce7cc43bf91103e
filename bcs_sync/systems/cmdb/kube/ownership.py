"""Which of a cluster's records are ours, and the place and the address of each. Pure."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from bcs_sync.model.findings import Finding, Text
from bcs_sync.model.keys import Key, make_key, split_key
from bcs_sync.net.http import Malformed
from bcs_sync.systems.cmdb.kube import from_kubernetes, from_mesos
from bcs_sync.systems.cmdb.kube.fields import (
    CUSTOM_TABLE,
    HOLDER_TABLE,
    NAMESPACE,
    NODE,
    POD,
    Json,
    cmdb_name,
    is_custom,
    labels_of,
)
from bcs_sync.systems.cmdb.settings import CmdbCluster
from bcs_sync.systems.kubernetes.kinds import GAME_KINDS

_GAME_KINDS_BY_TABLE = {from_kubernetes.TABLES[kind]: kind for kind in GAME_KINDS}


class Place(NamedTuple):
    """What names a record."""

    table: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{cmdb_name(self.table).removeprefix('workload/')} {self.name}"


def place_of(table: str, record: Json) -> Place:
    namespace, name = "" if table in (NODE, NAMESPACE) else record.get("namespace"), record.get("name", "")
    if not (isinstance(namespace, str) and isinstance(name, str)):
        raise Malformed(Finding("expected-named-records"))
    return Place(table, namespace, name)


def workload_of(namespace: str, pod: Json) -> Place:
    reference = pod.get("ref") or {}
    return Place(f"workload/{reference.get('kind')}", namespace, reference.get("name", ""))


def parents_of(place: Place, record: Json) -> list[Place]:
    namespace = [Place(NAMESPACE, "", place.namespace)] if place.namespace else []
    if place.table != POD:
        return namespace
    return [*namespace, Place(NODE, "", record.get("node_name", "")), workload_of(place.namespace, record)]


class Ownership:
    def __init__(self, cluster: CmdbCluster, kinds: Collection[str]) -> None:
        self._cluster = cluster
        self.tables = from_mesos.READ | from_mesos.IMPLIED
        self._pods_parents = {*self.tables.values(), HOLDER_TABLE}
        if not cluster.is_mesos:
            self.tables = {kind: from_kubernetes.TABLES.get(kind, f"{CUSTOM_TABLE}:{kind}") for kind in kinds}
            self._pods_parents = {*self.tables.values(), *from_kubernetes.USUAL_WORKLOADS.values(), HOLDER_TABLE}
        self.kinds_by_table = {table: kind for kind, table in self.tables.items()}
        self.has_custom_workloads = any(map(is_custom, self.kinds_by_table))

    def place(self, address: Key) -> Place:
        kind, namespace, name = split_key(address)
        return Place(self.tables.get(kind, ""), namespace, name)

    def address(self, place: Place) -> Key:
        return make_key(self.kinds_by_table[place.table], place.namespace, place.name)

    def addresses(self, places: Iterable[Place]) -> Iterator[Key]:
        """A holder has none, nor has a record of a kind that is not synced."""
        return (self.address(each) for each in places if each.table in self.kinds_by_table)

    def is_foreign_pod(self, table: str, record: Json) -> bool:
        """Such a pod lies under a workload of a kind that only another tool records."""
        return table == POD and workload_of("", record).table not in self._pods_parents

    def why_it_stays(self, place: Place, record: Json) -> Text:
        """Why a record below another must stay, as the end of a sentence about that other. Empty if it may go."""
        if place.table == HOLDER_TABLE:
            return ""
        workload = workload_of("", record) if place.table == POD else place
        if place.table not in (POD, *self._pods_parents) or self.is_foreign_pod(place.table, record):
            return Finding("foreign-record-below", place=str(place), advice=self.how_to_take_over(workload))
        if not self._is_selected(place, record):
            return Finding("unselected-record-below", place=str(place))
        return ""

    def _is_selected(self, place: Place, record: Json) -> bool:
        if not (kind := self.kinds_by_table.get(place.table)):
            return False
        return self._cluster.selects(self.address(place)) and self._cluster.selects_labels(kind, labels_of(record))

    def how_to_take_over(self, workload: Place) -> Text:
        if self._cluster.is_mesos:
            return ""
        if kind := _GAME_KINDS_BY_TABLE.get(workload.table):
            return Finding("take-over-game-kind", kind=kind)
        if is_custom(workload.table):
            return Finding("take-over-custom-kind")
        return ""
