"""The Mesos driver, which takes requests for the scheduler."""

from typing import Any
from urllib.parse import quote

from bcs_sync.fleet.site import site_of
from bcs_sync.net import zookeeper
from bcs_sync.net.http import Servers, data_of
from bcs_sync.net.registry import Addresses
from bcs_sync.settings import Cluster, Settings

_TIMEOUT = 10


class DriverClient:
    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        ensemble = zookeeper.of_services(site_of(settings), cluster)
        assert ensemble is not None
        assert settings.autoscaler is not None
        self._addresses = Addresses(ensemble, f"mesosdriver/{cluster.id}")
        headers = {"BCS-ClusterID": cluster.id}
        self._servers = Servers(
            lambda: [self.address()], timeout=_TIMEOUT, tls=settings.autoscaler.tls, headers=headers
        )

    def address(self) -> str:
        return self._addresses()[0]

    def register_autoscalers(self) -> None:
        self._send(
            "POST", "/crr/register", {"apiVersion": "v4", "kind": "crr", "spec": {"names": {"kind": "autoscaler"}}}
        )

    def scale(self, kind: str, namespace: str, name: str, count: int) -> None:
        self._send("PUT", f"/namespaces/{quote(namespace, safe='')}/{kind}s/{quote(name, safe='')}/scale/{count}", None)

    def _send(self, method: str, path: str, body: Any) -> None:
        self._servers.call(method, f"/mesosdriver/v4{path}", body, unwrap=data_of, is_read=False)
