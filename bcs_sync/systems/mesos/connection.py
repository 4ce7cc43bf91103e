"""One connection to the scheduler's ZooKeeper, as a stream of replies and fired watches.

kazoo's thread only puts packets and states into an inbox; everything else happens on the caller's thread.
Replies and watches come out as the server sent them, which is also the order of its history.

A connection is never revived (`kazoo_workarounds` says why), so the first disconnect raises SourceLost.
"""

import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, IntEnum
from functools import partial
from queue import Empty, SimpleQueue
from struct import Struct
from typing import Any

from kazoo.client import KazooState
from kazoo.exceptions import NoAuthError, NoNodeError
from kazoo.protocol import connection as protocol
from kazoo.protocol import serialization
from kazoo.protocol.serialization import read_buffer, read_string, reply_header_struct

from bcs_sync.api.errors import SourceLost
from bcs_sync.model.findings import Finding
from bcs_sync.net.kazoo_workarounds import PipeliningClient, stop_client
from bcs_sync.net.zookeeper import SESSION_SECONDS, Ensemble

_REPLY_TIMEOUT = 30
# With this many reads in flight, replies pile up for a moment, so that they are published in batches.
_BUSY_READS, _GATHER_SECONDS = 20, 0.008
_LAST_XID = 2**31 - 1
_REQUEST = Struct("!iiii")  # the length of the rest, the xid, the operation and the length of the path
_EVENT = Struct("!ii")  # its type and the session's state; the path follows
_BODY = reply_header_struct.size


class Ask(IntEnum):
    DATA = serialization.GetData.type
    CHILDREN = serialization.GetChildren.type
    EXISTS = serialization.Exists.type
    SYNC = serialization.Sync.type


class Event(IntEnum):
    """A watch fired: reading again brings the news and arms it again."""

    CREATED = protocol.CREATED_EVENT
    DELETED = protocol.DELETED_EVENT
    WRITTEN = protocol.CHANGED_EVENT
    CHILDREN_CHANGED = protocol.CHILD_EVENT


class Denial(Enum):
    NO_NODE = NoNodeError.code
    FORBIDDEN = NoAuthError.code


_EVENTS = {each.value: each for each in Event}
_DENIALS = {each.value: each for each in Denial}
_WATCH_FLAGS = {each: b"" if each is Ask.SYNC else b"\1" for each in Ask}

Read = tuple[Ask, str]
# What happened to a path, or was asked of it. A read also has its tag and its value: bytes, names, None or a Denial.
News = tuple[Event | Ask, str, Any, Any]


class TreeConnection:
    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble
        self._inbox: SimpleQueue[list[bytes] | str] = SimpleQueue()
        self._asked: deque[tuple[int, Ask, str, Any]] = deque()
        self._xid = 0
        self.is_ready = False
        self._deadline = time.monotonic() + ensemble.connect_timeout
        self._client = ensemble.start_client(self._inbox.put, partial(PipeliningClient, on_packets=self._inbox.put))

    def ask(self, reads: Iterable[Read], tag: Any) -> None:
        """Each read arms its watch in the same call, so no write falls between the two."""
        if not self._asked:
            self._deadline = time.monotonic() + _REPLY_TIMEOUT
        pieces: list[bytes] = []
        for ask, path in reads:
            self._xid = xid = self._xid % _LAST_XID + 1
            self._asked.append((xid, ask, path, tag))
            name, flag = path.encode(), _WATCH_FLAGS[ask]
            pieces += (_REQUEST.pack(_REQUEST.size - 4 + len(name) + len(flag), xid, ask, len(name)), name, flag)
        self._client.send(b"".join(pieces))

    def receive(self, timeout: float) -> list[News]:
        """Whatever has arrived, waiting up to `timeout` for the first."""
        self._client.gather_seconds = _GATHER_SECONDS if len(self._asked) > _BUSY_READS else 0
        notices = []
        with suppress(Empty):
            notices.append(self._inbox.get(timeout=timeout))
            while True:
                notices.append(self._inbox.get_nowait())
        news: list[News] = []
        unanswered = len(self._asked)
        for notice in notices:
            if isinstance(notice, list):
                news += filter(None, map(self._decode, notice))
            elif notice == KazooState.CONNECTED and not self.is_ready:
                self.is_ready = True
            else:
                raise self._lost()
        if len(self._asked) < unanswered:
            self._deadline = time.monotonic() + _REPLY_TIMEOUT
        # A server that has taken the connection is only slow, and starting over would never get its greeting.
        patience = SESSION_SECONDS if not self.is_ready and self._client.has_socket() else 0
        if (self._asked or not self.is_ready) and time.monotonic() > self._deadline + patience:
            raise SourceLost(self._ensemble.why_unreachable())
        return news

    def close(self) -> None:
        stop_client(self._client)

    def _decode(self, packet: bytes) -> News | None:
        xid, _, error = reply_header_struct.unpack_from(packet)
        if xid == protocol.WATCH_XID:
            event = _EVENTS.get(_EVENT.unpack_from(packet, _BODY)[0])
            return (event, read_string(packet, _BODY + _EVENT.size)[0], None, None) if event else None
        if xid == protocol.PING_XID:
            return None
        if not self._asked or self._asked[0][0] != xid or (error and error not in _DENIALS):
            raise self._lost()
        _, ask, path, tag = self._asked.popleft()
        if error:
            return ask, path, tag, _DENIALS[error]
        if ask is Ask.DATA:
            return ask, path, tag, read_buffer(packet, _BODY)[0] or b""
        return ask, path, tag, serialization.GetChildren.deserialize(packet, _BODY) if ask is Ask.CHILDREN else None

    def _lost(self) -> SourceLost:
        if self._client.was_login_refused:
            return SourceLost(Finding("zookeeper-login-refused", hosts=self._ensemble.hosts))
        return SourceLost(Finding("zookeeper-dropped", hosts=self._ensemble.hosts))
