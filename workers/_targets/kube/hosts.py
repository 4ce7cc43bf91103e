"""Finds the CMDB host that each node is bound to."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from bcs_sync._clients.cmdb_kube import KubeClient
from bcs_sync._clients.http import Blocked

Json = dict[str, Any]


def _addresses(node: Json) -> list[str]:
    return list(node.get("internal_ip") or node.get("external_ip") or ())


class Hosts:
    def __init__(self, client: KubeClient, cloud_id: int | None) -> None:
        self._client, self._cloud_id = client, cloud_id
        self._ids: defaultdict[str, set[int]] = defaultdict(set)

    def look_up(self, nodes: Iterable[Json]) -> None:
        for host in self._client.hosts(address for node in nodes for address in _addresses(node)):
            if self._cloud_id in (None, host.get("bk_cloud_id")):
                for address in str(host.get("bk_host_innerip")).split(","):
                    self._ids[address.strip()].add(host["bk_host_id"])

    def of(self, node: Json) -> int:
        for address in _addresses(node):
            if len(ids := self._ids[address]) > 1:
                raise Blocked(f"several hosts have the address {address}; give the cluster a cloud_id")
            if ids:
                return min(ids)
        addresses = " or ".join(_addresses(node)) or "of this node, which is not known yet"
        raise Blocked(f"business {self._client.biz_id} has no host with the address {addresses}; add it to CMDB")
