"""BCS's registry in ZooKeeper, where each running service keeps a node under /bcs/services/endpoints.

A process has one client for each ensemble. Lists are cached until a watch fires, so asking often costs nothing.
"""

import re
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import orjson
from kazoo.client import KazooState
from kazoo.exceptions import NoAuthError, NodeExistsError, NoNodeError
from kazoo.security import ACL, OPEN_ACL_UNSAFE, READ_ACL_UNSAFE, Permissions, make_digest_acl

from bcs_sync.api.errors import TargetError
from bcs_sync.api.values import Address, bare_host
from bcs_sync.model.findings import Finding
from bcs_sync.net.kazoo_workarounds import KAZOO_ERRORS, stop_client
from bcs_sync.net.zookeeper import Ensemble

_BASE = "/bcs/services/endpoints"
_TIMEOUT = 5
# Shares of the session's timeout. What the safe share leaves is for a request that is on its way to a target, and for
# an ensemble's leader, which hears of us later than the server that we ask.
_CONFIRM_AFTER, _SAFE_FOR = 0.1, 0.8


class RegistryError(TargetError):
    pass


class Member(NamedTuple):
    node: str
    info: dict[str, Any]
    is_own: bool  # it belongs to this process's present ZooKeeper session

    def url(self) -> str | None:
        scheme, ip, port = (self.info.get(field) for field in ("scheme", "ip", "port"))
        if scheme in ("http", "https") and isinstance(ip, str) and type(port) is int:
            with suppress(ValueError):
                return f"{scheme}://{Address(bare_host(ip), port)}" if 0 < port < 65536 else None
        return None


class Registry:
    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        self._lock = threading.Lock()
        self._client: Any = None
        self._connected = threading.Event()
        self._waiting_since = 0.0
        self._is_new = True
        self._confirmed_at = float("-inf")
        # Path to a slot for its members. A watch drops the slot, even while a read is filling it.
        self._cache: dict[str, list[list[Member]]] = {}
        # The client's thread must not keep this alive, since the client is stopped once nobody uses it.
        self._on_change = _weakly(self._drop_slot)
        self._stop_client: Callable[[], object] = lambda: None

    def members(self, service: str) -> list[Member]:
        """In the order of registering, which is the order of an election."""
        path = f"{_BASE}/{service}"
        with self._session(path) as client:
            if not (slot := self._cache.setdefault(path, [])):
                slot.append(self._read(client, path))
            return slot[0]

    def safe_until(self) -> float:
        """The monotonic time until which the session cannot expire. Ask it before `members`, which is then as fresh.

        The session's timeout counts from when the server last heard of us, and that was after we sent a call that it
        answered. The call is a sync, because a server that has lost its leader still answers reads.
        """
        with self._session("/") as client:
            if (asked_at := time.monotonic()) - self._confirmed_at > _CONFIRM_AFTER * client.session_seconds:
                client.sync_async("/").get(timeout=client.session_seconds)
                self._confirmed_at = asked_at
            return self._confirmed_at + _SAFE_FOR * float(client.session_seconds)

    def register(self, service: str, prefix: str, info: dict[str, Any]) -> None:
        path = f"{_BASE}/{service}"
        with self._session(path) as client:
            acl = self._ensure(client, path)
            creation = client.create_async(f"{path}/{prefix}", orjson.dumps(info), acl, ephemeral=True, sequence=True)
            try:
                creation.get(timeout=_TIMEOUT)
            finally:
                self._cache.pop(path, None)

    def remove(self, service: str, member: Member) -> None:
        path = f"{_BASE}/{service}"
        with self._session(path) as client, suppress(NoNodeError):
            client.delete_async(f"{path}/{member.node}").get(timeout=_TIMEOUT)
        self._cache.pop(path, None)

    def _read(self, client: Any, path: str) -> list[Member]:
        try:
            nodes = client.get_children_async(path, self._on_change).get(timeout=_TIMEOUT)
        except NoNodeError:
            return self._read(client, path) if client.exists_async(path, self._on_change).get(timeout=_TIMEOUT) else []
        members = []
        for node in sorted((each for each in nodes if re.fullmatch(r".+[0-9]{10}", each)), key=lambda each: each[-10:]):
            try:
                content, stat = client.get_async(f"{path}/{node}").get(timeout=_TIMEOUT)
            except NoNodeError:
                continue
            members.append(Member(node, parse_info(content), stat.ephemeralOwner == (client.client_id or [0])[0]))
        return members

    def _ensure(self, client: Any, path: str) -> list[Any]:
        """Creates what is missing of the path, and returns the ACL for a node below it."""
        try:
            return _acl_below(client.get_acls_async(path).get(timeout=_TIMEOUT)[0], self.ensemble)
        except NoAuthError:  # we may still have the right to create
            return _acl_below([], self.ensemble)
        except NoNodeError:
            acl = self._ensure(client, path.rpartition("/")[0] or "/")
        with suppress(NodeExistsError):
            client.create_async(path, acl=acl).get(timeout=_TIMEOUT)
        return acl

    @contextmanager
    def _session(self, path: str) -> Iterator[Any]:
        client = self._connected_client()
        try:
            yield client
        except NoAuthError:
            raise RegistryError(Finding("zookeeper-path-refused", hosts=self.ensemble.hosts, path=path)) from None
        except KAZOO_ERRORS:
            raise RegistryError(Finding("zookeeper-silent", hosts=self.ensemble.hosts)) from None

    def _connected_client(self) -> Any:
        with self._lock:
            # A short break keeps the session, and with it our place in an election.
            # After a long one only a new client will do, since a rebuilt ensemble refuses an old one.
            away_for = 0 if self._connected.is_set() else time.monotonic() - self._waiting_since
            if not self._client or away_for > max(self._client.session_seconds, self.ensemble.connect_timeout):
                self._replace_client()
            client, connected = self._client, self._connected
            wait = self._waiting_since + self.ensemble.connect_timeout - time.monotonic() if self._is_new else 0
        if not connected.wait(wait):
            raise RegistryError(self.ensemble.why_unreachable())
        return client

    def _replace_client(self) -> None:
        self._stop_client()
        self._connected = threading.Event()
        self._is_new, self._waiting_since = True, time.monotonic()
        self._client = self.ensemble.start_client(partial(_weakly(self._on_state), self._connected))
        self._stop_client = stopping = weakref.finalize(self, stop_client, self._client)
        stopping.atexit = False

    def _on_state(self, connected: threading.Event, state: str) -> None:
        if connected is self._connected:
            self._cache, self._confirmed_at = {}, float("-inf")
            self._is_new, self._waiting_since = False, time.monotonic()
            if state == KazooState.CONNECTED:
                connected.set()
            else:
                connected.clear()

    def _drop_slot(self, event: Any) -> None:
        self._cache.pop(event.path, None)


def _weakly(method: Callable[..., None]) -> Callable[..., None]:
    reference = weakref.WeakMethod(method)

    def call(*arguments: Any) -> None:
        if living := reference():
            living(*arguments)

    return call


def _acl_below(parents: list[Any], ensemble: Ensemble) -> list[Any]:
    """The parent's, so that upstream's daemons can use the node too, and every right for ourselves."""
    # ZooKeeper shows "user:x" to those who may not administer the parent.
    acl = [each for each in parents if not (each.id.scheme == "digest" and each.id.id.endswith(":x"))]
    if len(acl) < len(parents) or not parents:
        acl += READ_ACL_UNSAFE  # whoever the hidden ones are, they must see that we stand in the election
    if ensemble.login:
        user, _, password = ensemble.login.get_secret_value().partition(":")
        return [*acl, make_digest_acl(user, password, all=True)]
    # Without a login, we are one of those who may create by their address, their certificate, or as anyone.
    ours = [each.id for each in acl if each.perms & Permissions.CREATE and each.id.scheme not in ("digest", "sasl")]
    return acl + ([ACL(Permissions.ALL, each) for each in ours] or OPEN_ACL_UNSAFE)


_registries: weakref.WeakValueDictionary[Ensemble, Registry] = weakref.WeakValueDictionary()
_registries_lock = threading.Lock()


def registry_in(ensemble: Ensemble) -> Registry:
    with _registries_lock:
        return _registries.get(ensemble) or _registries.setdefault(ensemble, Registry(ensemble))


class Addresses:
    """A service's URLs. While none is registered or ZooKeeper is away, the last known ones serve."""

    def __init__(self, ensemble: Ensemble, service: str) -> None:
        self._registry = registry_in(ensemble)
        self._service = service
        self._last: list[str] = []

    def known(self) -> list[str]:
        try:
            urls = [url for member in self._registry.members(self._service) if (url := member.url())]
        except RegistryError:
            if not self._last:
                raise
        else:
            self._last = urls or self._last
        return self._last

    def __call__(self) -> list[str]:
        if urls := self.known():
            return urls
        hint = Finding("give-urls") if self._service == "storage" else ""
        raise RegistryError(
            Finding("service-unregistered", service=self._service, hosts=self._registry.ensemble.hosts, hint=hint)
        )


def parse_info(content: bytes | None) -> dict[str, Any]:
    with suppress(orjson.JSONDecodeError):
        if isinstance(value := orjson.loads(content or b""), dict):
            # Every field that we use is plain, and a deep one could not even be printed.
            return {name: each for name, each in value.items() if not isinstance(each, dict | list)}
    return {}
