"""Connections to Redis: directly, through Sentinel, or to a Redis Cluster."""

import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, Self, cast
from urllib.parse import quote, unquote, urlsplit

import redis
from pydantic import SecretStr
from redis.exceptions import AskError, ClusterCrossSlotError, ClusterDownError, MasterDownError, NoPermissionError
from redis.sentinel import MasterNotFoundError, SentinelManagedConnection

from bcs_sync.api.tls import Tls, describe_tls_failure
from bcs_sync.ledger.redis_cluster import ClusterClient, SlotMoving, Unavailable
from bcs_sync.ledger.servers import RedisServer, RedisServers, Sentinel, parts_of
from bcs_sync.model.findings import Finding, Text

TIMEOUT = 5
# Short, since the next sentinel can answer as well.
_SENTINEL_TIMEOUT = 1
# No client retries, so no script runs twice. Callers start over instead.
_TIMEOUTS = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT}
_OPTIONS: dict[str, Any] = {**_TIMEOUTS, "max_connections": 4096, "protocol": 2}


class _NotMaster(redis.ConnectionError):
    pass


def _comes_from_a_replica(error: redis.ResponseError) -> bool:
    # Redis 6.2 wraps the errors of a script in words of its own.
    words = ("-READONLY ", "UNBLOCKED force unblock")
    return isinstance(error, redis.ReadOnlyError | MasterDownError) or any(each in str(error) for each in words)


class Connection(redis.Connection):
    """It leaves a Redis that has become a replica.

    Managed services move their one address to the new master, and leave open connections on the old one.
    """

    # For the whole process, so that its other connections need not each fail once, or go on reading the replica.
    _demoted_at = 0.0
    _checked_at = 0.0

    def connect(self) -> None:
        """A pool calls this whenever it lends the connection."""
        if self._checked_at < Connection._demoted_at:
            self.disconnect()  # type: ignore[no-untyped-call]
        self._checked_at = time.monotonic()
        super().connect()  # type: ignore[no-untyped-call]

    def read_response(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return super().read_response(*arguments, **keywords)
        except redis.ResponseError as error:
            if not _comes_from_a_replica(error):
                raise
            Connection._demoted_at = time.monotonic()
            self.disconnect()  # type: ignore[no-untyped-call]
            raise _NotMaster("Redis has become a replica") from None


class TlsConnection(Connection, redis.SSLConnection):
    pass


class _SentinelConnection(Connection, SentinelManagedConnection):
    pass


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


@contextmanager
def blaming(server: RedisServer) -> Iterator[None]:
    """So that `describe_error` names this server, and not the broker."""
    try:
        yield
    except redis.RedisError as error:
        vars(error).setdefault("server", server)
        raise


class _Blaming:
    server: RedisServer

    def execute_command(self, *arguments: Any, **options: Any) -> Any:
        with blaming(self.server):
            return super().execute_command(*arguments, **options)  # type: ignore[misc]


class _SeparateRedis(_Blaming, redis.Redis):
    pass


class _SeparateCluster(_Blaming, ClusterClient):
    def __init__(self, server: RedisServer) -> None:
        self.server = server
        nodes, login = _addresses_and_login(server.url)
        with blaming(server):
            super().__init__(nodes, tls_options(server.url, server.tls), **_OPTIONS, **login)


@cache
def _client(server: RedisServer) -> redis.Redis:
    if server.is_cluster:
        return cast("redis.Redis", _SeparateCluster(server))  # it has all the commands that the ledger uses
    client: redis.Redis
    url, kind = server.url, redis.Redis if server.is_broker else _SeparateRedis
    if options := sentinel_options(url, server.sentinel):
        addresses, login = _addresses_and_login(url)
        sentinels = redis.Sentinel(addresses, sentinel_kwargs=options["sentinel_kwargs"], **_OPTIONS, **login)
        client = sentinels.master_for(options["master_name"], kind, connection_class=_SentinelConnection)
    else:
        secure = tls_options(url, server.tls) or {}
        pool = redis.ConnectionPool.from_url(celery_url(url), **_OPTIONS, **secure)
        pool.connection_class = TlsConnection if secure else Connection
        client = kind(connection_pool=pool)
    vars(client)["server"] = server
    return client


def _addresses_and_login(url: str) -> tuple[list[tuple[str, int]], dict[str, Any]]:
    urls = celery_url(f"redis://{url.partition('://')[2]}").split(";")
    places = [redis.ConnectionPool.from_url(each).connection_kwargs for each in urls]
    login: dict[str, Any] = {name: places[0][name] for name in ("username", "password", "db") if name in places[0]}
    return [(each["host"], each["port"]) for each in places], login


def celery_url(url: str) -> str:
    """With a login that no parser can take for anything else, and for kombu 5.7 a whole URL for each sentinel."""
    scheme, login, hosts, database = parts_of(url)
    login = ":".join(map(_escaped, login.split(":", 1))) + "@" if login else ""
    return ";".join(f"{scheme}://{login}{host}{database}" for host in hosts.split(","))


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
    if not url.startswith("rediss"):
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


def connect(servers: RedisServers) -> redis.Redis:
    """To the broker, which also holds what the whole fleet shares."""
    return connect_to(servers.broker)


@cache
def _lock_of(_server: RedisServer) -> threading.Lock:
    return threading.Lock()


def connect_to(server: RedisServer) -> redis.Redis:
    """For a Redis Cluster, this raises RedisError until a node has answered."""
    if server.is_broker:
        return _client(server)
    with _lock_of(server):
        return _client(server)


def describe_error(servers: RedisServers, error: Exception) -> Finding:
    server: RedisServer = getattr(error, "server", None) or servers.broker
    title, (_, login, hosts, _) = server.title, parts_of(server.url)
    if server.is_cluster:
        error = _first_cause(error)
    if trouble := _cluster_trouble(error) if server.is_cluster else _mistaken_node(server, error):
        return Finding("at-server", server=title, error=trouble)
    if isinstance(error, _NotMaster):
        return Finding("redis-replica", server=title)
    if isinstance(error, MasterNotFoundError):
        master, table = (server.sentinel or Sentinel()).master, "redis" if server.is_broker else "ledger"
        return Finding("no-sentinel", hosts=hosts, master=repr(master), table=table)
    if isinstance(error, redis.AuthenticationError):
        return Finding("redis-password-refused", server=title, setting=server.setting, hint=_login_hint(login))
    if isinstance(error, redis.OutOfMemoryError):
        return Finding("redis-out-of-memory", server=title)
    if isinstance(error, redis.ResponseError):
        return Finding("at-server", server=title, error=_refusal(server, error))
    node = _failed_node(error) if server.is_cluster else None
    if server.url.startswith("rediss") and (trouble := _tls_trouble(server, node or hosts.partition(",")[0], error)):
        return Finding("at-server", server=title, error=trouble)
    if node:
        return Finding("redis-node-silent", server=title, node=node)
    hint = Finding("is-up-running") if server.is_broker and servers.is_private else ""
    return Finding("redis-silent", server=title, hint=hint)


def _refusal(server: RedisServer, error: redis.ResponseError) -> Finding:
    if "DB index is out of range" not in str(error):
        return Finding("redis-refused", error=error)
    # A node of Valkey's cluster answers so too.
    return Finding("redis-no-database", setting=server.setting, what=as_a_node(server))


def _first_cause(error: Exception) -> Exception:
    """redis-py words every failure to learn the slots alike."""
    cause: BaseException | None = error if isinstance(error, Unavailable) else None
    while cause := cause and (cause.__cause__ or cause.__context__):
        if isinstance(cause, redis.RedisError):
            return cause
    return error


def _cluster_trouble(error: Exception) -> Finding | None:
    if isinstance(error, SlotMoving):
        return Finding("redis-slot-moving")
    if isinstance(error, ClusterDownError) or "not covered" in str(error):
        return Finding("redis-slots-uncovered")
    if "cluster support disabled" in str(error):
        return Finding("redis-is-single")
    if isinstance(error, NoPermissionError):
        return Finding("redis-acl-refused", error=error)
    return None


def _mistaken_node(server: RedisServer, error: Exception) -> Finding | None:
    if isinstance(error, AskError | ClusterCrossSlotError | ClusterDownError) or "in cluster mode" in str(error):
        return Finding("redis-is-node", what=as_a_node(server))
    return None


def as_a_node(server: RedisServer) -> Finding:
    if server.is_broker:
        return Finding("node-as-broker")
    return Finding("node-as-ledger", setting=server.setting, scheme=parts_of(server.url)[0])


def _failed_node(error: Exception) -> str | None:
    place = getattr(error, "connection", None)
    return place and f"{f'[{place.host}]' if ':' in place.host else place.host}:{place.port}"


def _tls_trouble(server: RedisServer, address: str, error: Exception) -> Finding | None:
    url, tls = urlsplit(f"//{address}"), server.tls or Tls()
    return describe_tls_failure(error, (url.hostname or "", url.port or 6379), tls.ssl_context)


def _login_hint(login: str) -> Text:
    if login and ":" not in login:
        return Finding("colon-before-password")
    return Finding("percent-in-password") if "%" in login else ""
