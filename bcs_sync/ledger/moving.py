"""Brings a cluster's ledger to the server that the settings name, and keeps it from being in use on two.

The old server is sealed first, and the new one is opened last. A move that breaks off in between is made again.
"""

import logging
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import orjson
import redis

from bcs_sync.errors import SyncError
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.redis_cluster import on_node_of
from bcs_sync.ledger.scripts import prefix_of, script
from bcs_sync.ledger.servers import RedisServers, Server
from bcs_sync.model.batches import batched_by_weight

_log = logging.getLogger(__name__)

SIGNPOST_SECONDS = 2
_LEASE_MS = 6000
_ITEMS_PER_CALL, _BYTES_PER_CALL = 500, 2 * 2**20
# Machines may know the broker by different names.
_BROKER = "the server of `redis`"


class Elsewhere(SyncError):
    """The ledger is on another server than these settings say."""


@dataclass(frozen=True)
class _State:
    now: int
    home: int
    is_led: bool
    is_in_use: bool
    has_epoch: bool
    is_arriving: bool
    server: str
    moved_to: str | None = None
    mover: str | None = None


class _Place:
    """One cluster's keys on one server."""

    def __init__(self, server: Server, cluster: str, token: str) -> None:
        self.server, self.client = server, redis_client.connect_to(server)
        self.address = _BROKER if server.is_broker else server.address
        self._cluster, self._prefix = cluster, prefix_of(cluster)
        self._arguments = {"token": token, "lease_ms": _LEASE_MS, "runs_anywhere": True}

    def call(self, operation: str, *values: Any, **arguments: Any) -> Any:
        given = orjson.dumps(self._arguments | arguments)
        try:
            return script(self.client, "moving")(keys=[self._prefix], args=[operation, given, *values])
        except redis.ResponseError as error:
            code, _, detail = str(error).partition(" ")
            if code in ("FENCED", "FORMAT"):
                reason = detail if code == "FENCED" else f"it has format {detail}; upgrade bcs-sync"
                raise Elsewhere(f"the ledger of {self._cluster} cannot be used here now: {reason}") from None
            raise

    def look(self) -> _State:
        return _State(**orjson.loads(self.call("look")))

    def names(self) -> list[str]:
        """Of all but the keys that the move itself uses."""
        found = self.client.scan_iter(f"{self._prefix}*", count=1000, **on_node_of(self.client, self._prefix))
        return sorted({name.decode() for name in found} - {f"{self._prefix}meta", f"{self._prefix}mover"})

    def meta(self) -> list[bytes]:
        fields: Any = self.client.hgetall(f"{self._prefix}meta")
        return list(chain.from_iterable(fields.items()))

    def contents(self) -> Iterator[tuple[str, str, list[Any]]]:
        """Commands that would make its keys again: each with a key's name and the further arguments."""
        for name, kind in orjson.loads(self.call("types", names=self.names())).items():
            if command := {"hash": "HSET", "set": "SADD", "zset": "ZADD", "string": "SET"}.get(kind):
                items = self._items(name, kind)
                for chunk in batched_by_weight(items, _ITEMS_PER_CALL, weight_of=_size, enough=_BYTES_PER_CALL):
                    yield command, name, list(chain.from_iterable(chunk))

    def _items(self, name: str, kind: str) -> Iterator[tuple[Any, ...]]:
        client: Any = self.client
        if kind == "hash":
            yield from client.hscan_iter(name, count=100)
        elif kind == "set":
            yield from ((member,) for member in client.sscan_iter(name, count=_ITEMS_PER_CALL))
        elif kind == "zset":
            yield from ((score, member) for member, score in client.zrange(name, 0, -1, withscores=True))
        else:
            yield (client.get(name),)


def _size(item: tuple[Any, ...]) -> int:
    return len(item[-1])


class Move:
    def __init__(self, servers: RedisServers, cluster: str) -> None:
        self._servers, self._cluster, self._token = servers, cluster, secrets.token_hex(8)
        self._broker = self._place(servers.broker)
        separate = servers.ledger
        self._new = self._place(separate) if separate else self._broker

    def _place(self, server: Server) -> _Place:
        return _Place(server, self._cluster, self._token)

    def require_none(self) -> None:
        """Raises Elsewhere, unless the ledger is here or there is none yet."""
        own, sign = self._new.look(), self._broker.look()
        if self._has_arrived(own):
            return
        old = self._old_place(own, sign)
        if old is not self._broker or sign.has_epoch:
            raise self._waiting(old, is_in_use=bool(old and old.look().is_in_use))

    def make(self) -> None:
        """Raises Elsewhere if it must wait."""
        own, sign = self._new.look(), self._broker.look()
        if self._has_arrived(own):
            return
        old = self._old_place(own, sign)
        if old.look().is_in_use if old else sign.is_led:
            raise self._waiting(old, is_in_use=True)
        if not self._new.call("begin", is_broker=self._new is self._broker):
            return
        try:
            home = self._bring(old, max(sign.now, sign.home + 1, own.home + 1))
        finally:
            with suppress(redis.RedisError):
                self._new.call("release")
        if self._new is not self._broker:
            self._broker.call("post_sign", address=self._new.address, home=home)
        if old:
            old.call("drop", names=old.names(), home=home)

    def renew_signpost(self) -> None:
        """An emptied or restored broker must not pass for the ledger, nor must a ledger that was given up."""
        if (own := self._new.look()).moved_to or not own.home:
            return
        try:
            has_leftovers = self._broker.call("post_sign", address=self._new.address, home=own.home)
        except Elsewhere:
            sign = self._broker.look()
            self._new.call("give_up", address=sign.moved_to or _BROKER, home=sign.home)
            raise
        if has_leftovers:
            self._broker.call("drop", names=self._broker.names(), home=own.home)

    def _has_arrived(self, own: _State) -> bool:
        return not own.moved_to and (own.home > 0 or self._new is self._broker)

    def _old_place(self, own: _State, sign: _State) -> _Place | None:
        """None if it is lost."""
        where = own.moved_to if own.home > sign.home else sign.moved_to
        if where in (None, self._new.address) or (where == _BROKER and not sign.moved_to):
            return self._broker
        if self._servers.is_former_ledger_lost:
            return None
        if where != _BROKER and (former := self._servers.former_ledger):
            old = self._place(former)
            state = old.look()
            # The same server may have been given another name.
            if old.address != where and state.home < sign.home:
                raise Elsewhere(f"the ledger of {self._cluster} is at {where}; correct `former_ledger`")
            if state.moved_to in (None, self._new.address):
                return old
            where = state.moved_to
        remedy = "remove `ledger`" if where == _BROKER else "set `ledger` to that, or `former_ledger` to move it here"
        raise Elsewhere(f"the ledger of {self._cluster} has moved to {where}; {remedy}. See docs/ledger.md")

    def _waiting(self, old: _Place | None, *, is_in_use: bool) -> Elsewhere:
        if is_in_use:
            remedy = "it moves once every watcher has been restarted with this `ledger`"
        else:
            remedy = "a watcher with this `ledger` moves it; start one, or wait for it"
        where = old.address if old else "the server that `former_ledger` calls lost"
        return Elsewhere(f"the ledger of {self._cluster} is still at {where}; {remedy}")

    def _bring(self, old: _Place | None, home: int) -> int:
        """Returns the number of the move."""
        if not old:
            self._new.call("arrive", home=home)
            _log.warning("%s: starting a new ledger, since the former one is lost", self._cluster)
            return home
        if (before := old.look()).mover == self._token:
            names = f"`{self._new.server.setting}` and `{old.server.setting}`"
            raise Elsewhere(f"{names} are two names of one database; correct or remove one")
        if before.moved_to not in (None, self._new.address):
            raise Elsewhere(f"the ledger of {self._cluster} has just moved to {before.moved_to}")
        home = max(home, before.home + 1)
        old.call("seal", address=self._new.address, home=home, seen_home=before.home)
        if not before.is_arriving:
            self._copy(old, is_whole=before.has_epoch)
        meta = old.meta() if before.has_epoch and not before.is_arriving else []
        if (after := old.look()).server != before.server or after.home != home:
            raise Elsewhere(f"the ledger of {self._cluster} changed as it was copied; the move begins again")
        self._new.call("arrive", *meta, home=home)
        if meta:
            _log.info("%s: moved the ledger from %s to %s", self._cluster, old.address, self._new.address)
        return home

    def _copy(self, old: _Place, *, is_whole: bool) -> None:
        """Of a ledger that no watcher has read, there are only pauses and the like. They join what is here."""
        if is_whole:
            self._new.call("clear", names=self._new.names())
        for command, name, values in old.contents():
            self._new.call("put", *values, command=command, name=name)
