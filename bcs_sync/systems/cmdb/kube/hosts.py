"""Finds the CMDB host that each node is bound to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from ipaddress import IPv6Address

from bcs_sync.api.errors import Blocked, Refused
from bcs_sync.model.findings import Finding
from bcs_sync.systems.cmdb.kube.client import IPV4_FIELD, IPV6_FIELD, KubeClient, equal
from bcs_sync.systems.cmdb.kube.fields import WRONG_HOST, Json

_BELONGS_ELSEWHERE = "belongs_elsewhere"


def _as_ipv6(address: str) -> str | None:
    with suppress(ValueError):
        if ":" in address and not (parsed := IPv6Address(address)).scope_id:
            return str(parsed)
    return None


def _normal(address: str) -> str:
    """CMDB gives an IPv6 address fully expanded."""
    return _as_ipv6(address.strip()) or address.strip()


def _addresses(node: Json) -> list[str]:
    return [_normal(each) for each in node.get("internal_ip") or node.get("external_ip") or ()]


def binding_of(node: Json) -> str:
    """Stands for its host, which a conversion cannot look up. The context says when a new address has the same."""
    if node.get(_BELONGS_ELSEWHERE):
        return f"host {node.get('bk_host_id')}"
    return ",".join(sorted(_addresses(node)))


class Hosts:
    """Remembers what it has looked up, so it serves one batch or one listing."""

    def __init__(self, client: KubeClient, cloud_id: int | None, fixed_host: int | None) -> None:
        """A new node is bound to `fixed_host`, whatever its address."""
        self._fixed_host, self._has_fixed_host = fixed_host, False
        self._client, self._cloud_id = client, cloud_id
        self._ids: defaultdict[str, set[int]] = defaultdict(set)
        self._asked: set[str] = set()

    def look_up(self, nodes: Iterable[Json]) -> None:
        addresses = {address for node in nodes for address in _addresses(node)} - self._asked
        ipv6 = set(filter(_as_ipv6, addresses))
        for field, some in ((IPV4_FIELD, addresses - ipv6), (IPV6_FIELD, ipv6)):
            for host in self._client.hosts(field, some):
                if self._cloud_id in (None, host.get("bk_cloud_id")):
                    for address in str(host.get(field)).split(","):
                        self._ids[_normal(address)].add(host["bk_host_id"])
        self._asked |= addresses

    def of(self, node: Json, bound_to: int | None) -> int:
        """A binding lasts as long as its host has one of the node's addresses."""
        if bound_to is not None and bound_to in self._candidates(node):
            return bound_to
        if self._fixed_host:
            self.require_fixed_host()
            return self._fixed_host
        for address in _addresses(node):
            if len(ids := self._ids[address]) > 1:
                raise Blocked(Finding("several-hosts", address=address))
            if ids:
                return min(ids)
        addresses = " or ".join(_addresses(node)) or Finding("address-unknown")
        area = "" if self._cloud_id is None else Finding("in-cloud-area", cloud_id=self._cloud_id)
        raise Blocked(Finding("no-host-with-address", biz_id=self._client.biz_id, addresses=addresses, area=area))

    def require_fixed_host(self) -> None:
        if not self._fixed_host or self._has_fixed_host:
            return
        with suppress(Refused):  # the write will tell
            if not self._client.has_hosts(self._client.biz_id, equal("bk_host_id", self._fixed_host)):
                raise Blocked(Finding("no-such-host", biz_id=self._client.biz_id, host_id=self._fixed_host))
        self._has_fixed_host = True

    def belongs_elsewhere(self, stored: Json) -> bool:
        return bool(candidates := self._candidates(stored)) and stored.get("bk_host_id") not in candidates

    def same_for(self, stored: Iterable[Json], wanted: Mapping[str, Json]) -> list[str]:
        """The names of the nodes that have new addresses, none of which leads to another host. `wanted` is by name."""
        moved = {
            each["name"]: node | {"bk_host_id": each.get("bk_host_id")}
            for each in stored
            if (node := wanted.get(each.get("name", ""))) and binding_of(node) != binding_of(each)
        }
        self.look_up(moved.values())
        return sorted(name for name, node in moved.items() if not self.belongs_elsewhere(node))

    def faults_of(self, stored: Json) -> Json:
        if (host_id := stored.get("bk_host_id")) in (candidates := self._candidates(stored)):
            return {}
        right = f"host {' or '.join(map(str, sorted(candidates)))}" if candidates else "no host"
        reason = f"host_id is {self._fixed_host}" if self._fixed_host else f"its address is that of {right}"
        fault = f"bound to host {host_id}, but {reason}"
        return {WRONG_HOST: fault, _BELONGS_ELSEWHERE: bool(candidates)}

    def _candidates(self, node: Json) -> set[int]:
        by_address = {host_id for address in _addresses(node) for host_id in self._ids[address]}
        return by_address | {self._fixed_host} if self._fixed_host else by_address
