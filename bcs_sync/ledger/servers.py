"""Which Redis servers the settings name: the broker, and perhaps another for the ledger."""

from dataclasses import dataclass

from pydantic import SecretStr

from bcs_sync.api.tls import Tls
from bcs_sync.settings import Settings, state_dir
from bcs_sync.settings.redis_urls import LOST
from bcs_sync.settings.tables import Sentinel


@dataclass(frozen=True, repr=False)
class Server:
    """One Redis, a group of them under Sentinel, or a Redis Cluster."""

    setting: str  # that names it
    url: str
    tls: Tls | None
    sentinel: Sentinel | None

    @property
    def is_broker(self) -> bool:
        return self.setting == "redis"

    @property
    def is_cluster(self) -> bool:
        return parts_of(self.url)[0].endswith("+cluster")

    @property
    def address(self) -> str:
        """Without the login, and the same for any order of hosts."""
        scheme, _, hosts, database = parts_of(self.url)
        master = f" ({(self.sentinel or Sentinel()).master})" if scheme == "sentinel" else ""
        return f"{scheme}://{','.join(sorted(hosts.split(',')))}{database.removesuffix('/0')}{master}"

    @property
    def title(self) -> str:
        whose = {"redis": "", "ledger": "the ledger's ", "former_ledger": "the former ledger's "}[self.setting]
        return f"{whose}Redis{' Cluster' if self.is_cluster else ''} at {parts_of(self.url)[2]}"


def parts_of(url: str) -> tuple[str, str, str, str]:
    """The scheme, the login, the hosts and the database."""
    scheme, _, rest = url.partition("://")
    login, _, place = rest.rpartition("@")
    hosts, slash, database = place.partition("/")
    return scheme, login, hosts, slash + database


def broker(settings: Settings) -> Server:
    return Server("redis", state_dir.redis_url(settings), settings.redis_tls, settings.redis_sentinel)


def separate_ledger(settings: Settings) -> Server | None:
    """None while the ledger is on the broker."""
    if not settings.ledger:
        return None
    server = _ledger("ledger", settings.ledger, settings)
    return None if settings.redis and server.address == broker(settings).address else server


def former_ledger(settings: Settings) -> Server | None:
    url = settings.former_ledger
    return _ledger("former_ledger", url, settings) if url and not is_former_ledger_lost(settings) else None


def is_former_ledger_lost(settings: Settings) -> bool:
    return settings.former_ledger == SecretStr(LOST)


def _ledger(setting: str, url: SecretStr, settings: Settings) -> Server:
    return Server(setting, url.get_secret_value(), settings.ledger_tls, settings.ledger_sentinel)
