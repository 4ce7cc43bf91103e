"""Which ZooKeeper to use for what, and how a kazoo client for it is started."""

from collections.abc import Callable
from typing import Any, NamedTuple

from kazoo.hosts import collect_hosts
from kazoo.retry import KazooRetry
from pydantic import SecretStr

from bcs_sync.api.cluster import Cluster
from bcs_sync.api.specs import Site
from bcs_sync.api.tls import Tls, describe_tls_failure
from bcs_sync.model.findings import Finding
from bcs_sync.net.kazoo_workarounds import Client, InlineHandler

SESSION_SECONDS = 10
_DEFAULT_ROOT = "blueking"
_CONNECT_SECONDS_PER_HOST = 3


class Ensemble(NamedTuple):
    hosts: str
    login: SecretStr | None
    tls: Tls | None

    def __str__(self) -> str:
        return f"ZooKeeper at {self.hosts}"

    @property
    def connect_timeout(self) -> float:
        return _CONNECT_SECONDS_PER_HOST * len(self.hosts.split(","))

    def why_unreachable(self) -> Finding:
        [first, *_], _ = collect_hosts(self.hosts)
        trouble = describe_tls_failure(None, first, self.tls.ssl_context if self.tls else None)
        if trouble:
            return Finding("zookeeper-trouble", hosts=self.hosts, error=trouble)
        return Finding("zookeeper-silent", hosts=self.hosts)

    def start_client(self, on_state: Callable[[str], None], make: Callable[..., Client] = Client) -> Any:
        """Returns at once, and connects in the background."""
        client = make(
            self.hosts,
            handler=InlineHandler(),
            timeout=SESSION_SECONDS,
            auth_data=[("digest", self.login.get_secret_value())] if self.login else None,
            connection_retry=KazooRetry(max_tries=-1, delay=0.1, max_delay=0.5),
            **(_tls_options(self.tls) if self.tls else {}),
        )
        client.add_listener(on_state)
        client.start_async()
        return client


def root_of(address: str) -> str:
    return "/" + (address.partition("/")[2] or _DEFAULT_ROOT)


def of_cluster(site: Site, cluster: Cluster) -> Ensemble | None:
    if cluster.zookeeper is None:
        return None
    hosts = cluster.zookeeper.partition("/")[0]
    return Ensemble(hosts, cluster.zookeeper_auth or site.zookeeper_auth, cluster.zookeeper_tls or site.zookeeper_tls)


def of_services(site: Site, cluster: Cluster, hosts: str | None = None) -> Ensemble | None:
    """The ZooKeeper that holds /bcs/services, unless `hosts` names another."""
    own = of_cluster(site, cluster)
    hosts = hosts or cluster.bcs_zookeeper or site.bcs_zookeeper
    if hosts is None or (own and own.hosts == hosts):
        return own
    return Ensemble(hosts, site.zookeeper_auth or cluster.zookeeper_auth, site.zookeeper_tls)


def _tls_options(tls: Tls) -> dict[str, Any]:
    return {
        "use_ssl": True,
        "ca": tls.ca_file,
        "certfile": tls.cert_file,
        "keyfile": tls.key_file,
        "keyfile_password": tls.key_password and tls.key_password.get_secret_value(),
        "verify_certs": tls.verify,
        "check_hostname": tls.verifies_hostname,
    }
