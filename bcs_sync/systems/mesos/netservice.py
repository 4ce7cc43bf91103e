"""bcs-netservice's figures on a cluster's IP pools."""

from functools import partial
from typing import Any

from bcs_sync.api.errors import Refused
from bcs_sync.api.specs import Site
from bcs_sync.net import zookeeper
from bcs_sync.net.http import Malformed, Servers
from bcs_sync.net.registry import Addresses
from bcs_sync.systems.mesos.settings import MesosCluster

# By the kind under which storage keeps it: the query, and the answer's type number and JSON type.
_QUESTIONS: dict[str, tuple[str, int, type]] = {
    "IPPoolStatic": ("", 9, dict),
    "IPPoolStaticDetail": ("?info=detail", 5, list),
}


class NetserviceClient:
    def __init__(self, site: Site, cluster: MesosCluster) -> None:
        ensemble = zookeeper.of_services(site, cluster, cluster.netservice_zookeeper)
        assert ensemble is not None
        self.addresses = Addresses(ensemble, "netservice")
        netservice, storage = site.table("netservice"), site.table("storage")
        tls = netservice.tls or (storage.tls if storage else None)
        self._servers = Servers(self.addresses, timeout=netservice.timeout, tls=tls)
        self._cluster = cluster.id

    def pools(self, kind: str) -> Any:
        """None when the cluster has no pool."""
        query, type_number, json_type = _QUESTIONS[kind]
        unwrap = partial(_data, type_number, json_type)
        return self._servers.call("GET", f"/v1/pool/{self._cluster}{query}", None, unwrap=unwrap, is_read=True)


def _data(type_number: int, json_type: type, answer: dict[str, Any]) -> Any:
    if isinstance(code := answer.get("code"), int) and code != 0:
        raise Refused(f"refused with code {code}: {str(answer.get('message'))[:200]}", code=code)
    if code != 0 or answer.get("type") != type_number or not isinstance(answer.get("data"), json_type | None):
        raise Malformed(f"an answer of type {type_number}")
    return answer.get("data")
