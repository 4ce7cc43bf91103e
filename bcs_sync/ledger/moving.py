"""Takes a cluster's ledger to the server that the settings name, keeps it from being in use on two, and frees it.

The ledger is a cache, so it starts empty on the new server, but for its queues and decisions. The old server is
sealed first, and the new one is opened last. A move that breaks off in between is made again.
"""

import logging
import secrets
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson
import redis

from bcs_sync.errors import SyncError
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.redis_cluster import on_node_of
from bcs_sync.ledger.scripts import prefix_of, run, why_fenced
from bcs_sync.ledger.servers import RedisServer, RedisServers
from bcs_sync.model.findings import Finding

_log = logging.getLogger(__name__)

POINTER_SECONDS = 2
_LEASE_MS = 6000
# Machines may know the broker by different names.
_BROKER = "the server of `redis`"


class Elsewhere(SyncError):
    """The ledger is on another server than these settings say."""


@dataclass(frozen=True)
class _PlaceState:
    now: int
    generation: int
    is_led: bool
    is_in_use: bool
    has_epoch: bool
    moved_to: str | None = None
    mover: str | None = None


class _Place:
    """One cluster's keys on one server."""

    def __init__(self, server: RedisServer, cluster: str, token: str) -> None:
        self.server, self._client = server, redis_client.connect_to(server)
        self.address = _BROKER if server.is_broker else server.address
        self._cluster, self._prefix = cluster, prefix_of(cluster)
        self._arguments = {"token": token, "lease_ms": _LEASE_MS, "runs_anywhere": True}

    def call(self, operation: str, *blobs: bytes, **arguments: Any) -> Any:
        try:
            return run(self._client, "moving", self._cluster, operation, self._arguments | arguments, blobs)
        except redis.ResponseError as error:
            code, _, reason = str(error).partition(" ")
            if code != "FENCED":
                raise
            raise Elsewhere(Finding("ledger-unusable", cluster=self._cluster, reason=why_fenced(reason))) from None

    def state(self) -> _PlaceState:
        return _PlaceState(**orjson.loads(self.call("state")))

    def names(self) -> list[str]:
        found = self._client.scan_iter(f"{self._prefix}*", count=1000, **on_node_of(self._client, self._prefix))
        return sorted({name.decode() for name in found})


class LedgerMove:
    def __init__(self, servers: RedisServers, cluster: str) -> None:
        self._servers, self._cluster, self._token = servers, cluster, secrets.token_hex(8)
        self._broker = self._place(servers.broker)
        separate = servers.ledger
        self._new = self._place(separate) if separate else self._broker

    def _place(self, server: RedisServer) -> _Place:
        return _Place(server, self._cluster, self._token)

    def require_none(self) -> None:
        """Raises Elsewhere, unless the ledger is here or there is none yet."""
        own, pointer = self._new.state(), self._broker.state()
        if self._has_arrived(own):
            return
        old = self._old_place(own, pointer)
        if old is not self._broker or pointer.has_epoch:
            raise self._waiting(old, is_in_use=bool(old and old.state().is_in_use))

    def make(self) -> None:
        """Raises Elsewhere if it must wait."""
        own, pointer = self._new.state(), self._broker.state()
        if self._has_arrived(own):
            return
        old = self._old_place(own, pointer)
        if old.state().is_in_use if old else pointer.is_led:
            raise self._waiting(old, is_in_use=True)
        if not self._new.call("begin", is_broker=self._new is self._broker):
            return
        try:
            generation = self._bring(old, max(pointer.now, pointer.generation + 1, own.generation + 1))
        finally:
            with suppress(redis.RedisError):
                self._new.call("release")
        if self._new is not self._broker:
            self._broker.call("point", address=self._new.address, generation=generation)
        if old:
            old.call("drop", names=old.names(), generation=generation)

    def renew_pointer(self) -> None:
        """An emptied or restored broker must not pass for the ledger, nor must a ledger that was given up."""
        if (own := self._new.state()).moved_to or not own.generation:
            return
        try:
            has_leftovers = self._broker.call("point", address=self._new.address, generation=own.generation)
        except Elsewhere:
            pointer = self._broker.state()
            self._new.call("give_up", address=pointer.moved_to or _BROKER, generation=pointer.generation)
            raise
        if has_leftovers:
            self._broker.call("drop", names=self._broker.names(), generation=own.generation)

    def free(self, *, unwatched_for: float) -> bool:
        """Drops the ledger, once no watcher has read it for so many seconds. True when done."""
        self.make()
        patience = {"unwatched_ms": unwatched_for * 1000}
        if not self._new.call("is_unused", **patience):  # this spares the scan
            return False
        pointer = self._broker.state()
        pauses = self._new.call("free", names=self._new.names(), **patience)
        if pauses == 0 and pointer.moved_to:
            self._broker.call("drop", names=self._broker.names(), generation=pointer.generation, is_gone=True)
        return pauses is not None

    def _has_arrived(self, own: _PlaceState) -> bool:
        return not own.moved_to and (own.generation > 0 or self._new is self._broker)

    def _old_place(self, own: _PlaceState, pointer: _PlaceState) -> _Place | None:
        """None if it is lost."""
        where = own.moved_to if own.generation > pointer.generation else pointer.moved_to
        if where in (None, self._new.address) or (where == _BROKER and not pointer.moved_to):
            return self._broker
        if self._servers.is_former_ledger_lost:
            return None
        if where != _BROKER and (former := self._servers.former_ledger):
            old = self._place(former)
            state = old.state()
            # The same server may have been given another name.
            if old.address != where and state.generation < pointer.generation:
                raise Elsewhere(Finding("ledger-at", cluster=self._cluster, where=where))
            if state.moved_to in (None, self._new.address):
                return old
            where = state.moved_to
        remedy = Finding("remove-ledger") if where == _BROKER else Finding("set-ledger")
        raise Elsewhere(Finding("ledger-moved", cluster=self._cluster, where=where, remedy=remedy))

    def _waiting(self, old: _Place | None, *, is_in_use: bool) -> Elsewhere:
        remedy = Finding("moves-after-restart") if is_in_use else Finding("moves-with-watcher")
        where = old.address if old else Finding("lost-server")
        return Elsewhere(Finding("ledger-still-at", cluster=self._cluster, where=where, remedy=remedy))

    def _bring(self, old: _Place | None, generation: int) -> int:
        """Returns the number of the move."""
        if not old:
            self._new.call("arrive", names=self._new.names(), generation=generation)
            _log.warning("%s: starting a new ledger, since the former one is lost", self._cluster)
            return generation
        if (before := old.state()).mover == self._token:
            names = f"`{self._new.server.setting}` and `{old.server.setting}`"
            raise Elsewhere(Finding("two-names", names=names))
        if before.moved_to not in (None, self._new.address):
            raise Elsewhere(Finding("ledger-just-moved-to", cluster=self._cluster, where=before.moved_to))
        generation = max(generation, before.generation + 1)
        old.call("seal", address=self._new.address, generation=generation, seen_generation=before.generation)
        queues = old.call("hand_over", names=old.names())
        self._new.call("arrive", queues, names=self._new.names(), generation=generation, was_read=before.has_epoch)
        if before.has_epoch:
            _log.info("%s: moved the ledger from %s to %s", self._cluster, old.address, self._new.address)
        return generation
