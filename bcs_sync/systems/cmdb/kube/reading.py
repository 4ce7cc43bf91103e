"""Stored records as they compare with wanted ones: pods with their containers, and wrong bindings marked."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from bcs_sync.api.errors import Altered
from bcs_sync.model.batches import batched
from bcs_sync.model.findings import Finding
from bcs_sync.systems.cmdb.kube.containers import Containers
from bcs_sync.systems.cmdb.kube.fields import NODE, POD, WRONG_HOST, Json, differing, digest
from bcs_sync.systems.cmdb.kube.hosts import Hosts
from bcs_sync.systems.cmdb.kube.ownership import Place, place_of
from bcs_sync.systems.cmdb.kube.tree import Tree


def alteration(names: Iterable[str], stored_digest: str) -> Altered:
    return Altered(Finding("cmdb-altered", fields=names), digest=stored_digest)


class Reading:
    """Serves one batch or one listing."""

    def __init__(self, tree: Tree, hosts: Hosts, containers: Containers, *, has_implied_nodes: bool) -> None:
        self.tree, self.hosts, self.containers = tree, hosts, containers
        self.has_implied_nodes = has_implied_nodes
        self._nodes: dict[Any, Json] = {}

    def completed(self, table: str, records: Iterable[Json]) -> Iterator[Json]:
        for chunk in batched(records, 500):
            if table == NODE:
                self.hosts.look_up(chunk)
                yield from (each | self.hosts.faults_of(each) for each in chunk)
            elif table == POD:
                self._read_nodes_of(chunk)
                yield from (each | self._faults_of_pod(each) for each in self.containers.added_to(chunk))
            else:
                yield from chunk

    def altered(self, sent: Mapping[Place, tuple[int, Json]]) -> dict[Place, Altered]:
        """Reads back records, given by id and fields. One that a lagging replica lacks is left to the next plan."""
        found, altered = self.tree.at(sent), {}
        for table in {place.table for place in found}:
            stored = (each for at in found if at.table == table for each in found[at] if each["id"] == sent[at][0])
            for record in self.completed(table, stored):
                if names := differing(table, record, sent[place := place_of(table, record)][1]):
                    altered[place] = alteration(names, digest(table, record))
        return altered

    def _read_nodes_of(self, pods: Iterable[Json]) -> None:
        ids = {pod["bk_node_id"] for pod in pods if "bk_node_id" in pod} - self._nodes.keys()
        nodes = list(self.tree.client.find_among(NODE, "id", ids))
        self._nodes |= {node["id"]: node for node in nodes}
        if self.has_implied_nodes:
            self.hosts.look_up(nodes)

    def _faults_of_pod(self, pod: Json) -> Json:
        if not (node := self._nodes.get(pod.get("bk_node_id"))):
            return {}
        if (own := pod.get("bk_host_id")) != node.get("bk_host_id"):
            return {WRONG_HOST: f"bound to host {own}, but its node to host {node.get('bk_host_id')}"}
        # Such a node has no object, so only its pods can show that it is wrong.
        return self.hosts.faults_of(node) if self.has_implied_nodes and self.hosts.belongs_elsewhere(node) else {}
