"""A record is named by its table, namespace and name. Pure."""

from typing import NamedTuple

from bcs_sync.net.http import Malformed
from bcs_sync.systems.cmdb.kube.fields import NAMESPACE, NODE, POD, Json, cmdb_name


class Place(NamedTuple):
    table: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{cmdb_name(self.table).removeprefix('workload/')} {self.name}"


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
