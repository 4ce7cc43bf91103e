"""Connections to Redis, directly or through Sentinel."""

import ssl
from contextlib import suppress
from functools import cache
from typing import Any, Self
from urllib.parse import quote, unquote, urlsplit

import redis
from pydantic import SecretStr
from redis.sentinel import MasterNotFoundError

from bcs_sync.api.tls import Tls
from bcs_sync.ledger.failover import Connection, NotMaster, SentinelConnection, TlsConnection
from bcs_sync.net.tls import describe_tls_failure
from bcs_sync.settings import Settings, state_dir
from bcs_sync.settings.tables import Sentinel

TIMEOUT = 5
# Short, since the next sentinel can answer as well.
_SENTINEL_TIMEOUT = 1


class _MaskedPassword(str):
    """Celery 5.7 reports its options to Flower as JSON, which gets the mask. OpenSSL and redis-py ask for the rest."""

    _secret: SecretStr
    _user: str | None

    @classmethod
    def of(cls, secret: SecretStr, user: str | None = None) -> Self:
        mask = cls("********")
        mask._secret, mask._user = secret, user
        return mask

    def __call__(self) -> str:
        return self._secret.get_secret_value()

    def get_credentials(self) -> tuple[str, ...]:
        return (self._user, self()) if self._user else (self(),)


@cache
def _client(url: str, tls: Tls | None, sentinel: Sentinel | None) -> redis.Redis:
    # Neither kind of pool retries, so no script runs twice. Callers start over instead.
    limits: dict[str, Any] = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT, "max_connections": 4096}
    if not (options := sentinel_options(url, sentinel)):
        secure = tls_options(url, tls) or {}
        pool = redis.ConnectionPool.from_url(celery_url(url), protocol=2, **limits, **secure)
        pool.connection_class = TlsConnection if secure else Connection
        return redis.Redis(connection_pool=pool)
    urls = celery_url(url).replace("sentinel://", "redis://").split(";")
    places = [redis.ConnectionPool.from_url(each).connection_kwargs for each in urls]
    login = {name: places[0][name] for name in ("username", "password", "db") if name in places[0]}
    addresses = [(each["host"], each["port"]) for each in places]
    sentinels = redis.Sentinel(addresses, sentinel_kwargs=options["sentinel_kwargs"], protocol=2, **limits, **login)
    master: redis.Redis = sentinels.master_for(options["master_name"], connection_class=SentinelConnection)
    return master


def celery_url(url: str) -> str:
    """With a login that no parser can take for anything else, and for kombu 5.7 a whole URL for each sentinel."""
    scheme, login, hosts, database = _parts(url)
    login = ":".join(map(_escaped, login.split(":", 1))) + "@" if login else ""
    return ";".join(f"{scheme}://{login}{host}{database}" for host in hosts.split(","))


def _parts(url: str) -> tuple[str, str, str, str]:
    scheme, _, rest = url.partition("://")
    login, _, place = rest.rpartition("@")
    hosts, slash, database = place.partition("/")
    return scheme, login, hosts, slash + database


def _escaped(text: str) -> str:
    with suppress(UnicodeDecodeError):  # then its percent signs are no escapes
        text = unquote(text, errors="strict")
    return quote(text, safe="")


def sentinel_options(url: str, sentinel: Sentinel | None) -> dict[str, Any]:
    """Celery's transport options, for its broker and its results alike."""
    if not url.startswith("sentinel:"):
        return {}
    sentinel = sentinel or Sentinel()
    return {
        "master_name": sentinel.master,
        "sentinel_kwargs": {
            "socket_timeout": _SENTINEL_TIMEOUT,
            "socket_connect_timeout": _SENTINEL_TIMEOUT,
            "retry": None,
            "protocol": 2,
            "credential_provider": _MaskedPassword.of(sentinel.password, sentinel.user) if sentinel.password else None,
        },
    }


def tls_options(url: str, tls: Tls | None) -> dict[str, Any] | None:
    """For redis-py and for Celery, which hands them on."""
    if not url.startswith("rediss:"):
        return None
    tls = tls or Tls()
    return {
        "ssl_cert_reqs": ssl.CERT_REQUIRED if tls.verify else ssl.CERT_NONE,
        "ssl_check_hostname": tls.verifies_hostname,
        "ssl_ca_certs": tls.ca_file and str(tls.ca_file),
        "ssl_certfile": tls.cert_file and str(tls.cert_file),
        "ssl_keyfile": tls.key_file and str(tls.key_file),
        "ssl_password": _MaskedPassword.of(tls.key_password) if tls.key_password else None,
    }


def connect(settings: Settings) -> redis.Redis:
    return _client(state_dir.redis_url(settings), settings.redis_tls, settings.redis_sentinel)


def describe_error(settings: Settings, error: Exception) -> str:
    text = state_dir.redis_url(settings)
    _, login, address, _ = _parts(text)
    if isinstance(error, NotMaster):
        return f"Redis at {address} is a replica; unless a failover is under way, name the master"
    if isinstance(error, MasterNotFoundError):
        master = (settings.redis_sentinel or Sentinel()).master
        return f"no Redis sentinel at {address} names a master for {master!r}; check them, and [redis_sentinel]"
    if isinstance(error, redis.AuthenticationError):
        return f"Redis at {address} refused the password; check `redis` in the settings{_login_hint(login)}"
    if isinstance(error, redis.OutOfMemoryError):
        return f"Redis at {address} is out of memory; raise its maxmemory"
    if isinstance(error, redis.ResponseError):
        return f"Redis at {address} refused a command: {error}"
    if text.startswith("rediss:") and (trouble := _tls_trouble(settings, address, error)):
        return f"Redis at {address} {trouble}"
    hint = "" if settings.redis else "; is `bcs-sync up` running?"
    return f"Redis at {address} does not answer{hint}"


def _tls_trouble(settings: Settings, address: str, error: Exception) -> str | None:
    url, tls = urlsplit(f"//{address}"), settings.redis_tls or Tls()
    return describe_tls_failure(error, (url.hostname or "", url.port or 6379), tls.ssl_context)


def _login_hint(login: str) -> str:
    if login and ":" not in login:
        return ", where a colon comes before the password"
    return ", where a percent sign is written as %25" if "%" in login else ""
