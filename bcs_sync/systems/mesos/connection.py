"""One connection to the scheduler's ZooKeeper, as a stream of replies and fired watches.

kazoo's thread only puts notices into an inbox; everything else happens on the caller's thread.
Replies come out in the order of asking, which is also the order of the server's history.

A connection is never revived (`kazoo_workarounds` says why), so the first disconnect raises SourceLost.
"""

import time
from collections import deque
from enum import Enum, auto
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from kazoo.client import KazooState
from kazoo.exceptions import AuthFailedError, KazooException, NoAuthError, NoNodeError
from kazoo.protocol.states import EventType

from bcs_sync.api.errors import SourceLost
from bcs_sync.model.findings import Finding
from bcs_sync.net.kazoo_workarounds import stop_client
from bcs_sync.net.zookeeper import SESSION_SECONDS, Ensemble

_REPLY_TIMEOUT = 30
_BUSY_READS, _GATHER_SECONDS = 20, 0.008


class Ask(Enum):
    DATA = auto()
    CHILDREN = auto()
    EXISTS = auto()
    SYNC = auto()


class Denial(Enum):
    NO_NODE = auto()
    FORBIDDEN = auto()


class TreeReply(NamedTuple):
    ask: Ask
    path: str
    tag: Any
    value: Any  # bytes, a list of names, True, or a Denial


class Fired(NamedTuple):
    """A watch fired: asking again brings the news and arms it again."""

    ask: Ask
    path: str
    was_written: bool = False


class TreeConnection:
    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble
        self._inbox: SimpleQueue[Fired | str | None] = SimpleQueue()
        self._asked: deque[tuple[Ask, str, Any, Any]] = deque()
        # Made once, since kazoo would call each new function for the same change.
        self._watchers = {ask: partial(self._fire, ask) for ask in Ask}
        self.is_ready = False
        self._deadline = time.monotonic() + ensemble.connect_timeout
        self._client = ensemble.start_client(self._inbox.put)

    def ask(self, ask: Ask, path: str, tag: Any) -> None:
        """Each read arms its watch in the same call, so no write falls between the two."""
        client = self._client
        match ask:
            case Ask.DATA:
                result = client.get_async(path, self._watchers[ask])
            case Ask.CHILDREN:
                result = client.get_children_async(path, self._watchers[ask])
            case Ask.EXISTS:
                result = client.exists_async(path, self._watchers[ask])
            case Ask.SYNC:
                result = client.sync_async(path)
        if not self._asked:
            self._deadline = time.monotonic() + _REPLY_TIMEOUT
        self._asked.append((ask, path, tag, result))
        result.rawlink(self._on_reply)

    def receive(self, timeout: float) -> list[TreeReply | Fired]:
        """Whatever has arrived, waiting up to `timeout` for the first."""
        notices = []
        if len(self._asked) > _BUSY_READS:
            time.sleep(_GATHER_SECONDS)  # so that they are published in batches
        try:
            notices.append(self._inbox.get(timeout=timeout))
            while True:
                notices.append(self._inbox.get_nowait())
        except Empty:
            pass
        news: list[TreeReply | Fired] = []
        while self._asked and self._asked[0][-1].ready():
            news.append(self._reply(*self._asked.popleft()))
            self._deadline = time.monotonic() + _REPLY_TIMEOUT
        for notice in notices:
            if isinstance(notice, Fired):
                news.append(notice)
            elif notice == KazooState.CONNECTED and not self.is_ready:
                self.is_ready = True
            elif notice is not None:
                raise SourceLost(Finding("zookeeper-dropped", hosts=self._ensemble.hosts))
        # A server that has taken the connection is only slow, and starting over would never get its greeting.
        patience = SESSION_SECONDS if not self.is_ready and self._client.has_socket() else 0
        if (self._asked or not self.is_ready) and time.monotonic() > self._deadline + patience:
            raise SourceLost(self._ensemble.why_unreachable())
        return news

    def close(self) -> None:
        stop_client(self._client)

    def _reply(self, ask: Ask, path: str, tag: Any, result: Any) -> TreeReply:
        try:
            value = result.get_nowait()
        except NoNodeError:
            value = Denial.NO_NODE
        except NoAuthError:
            value = Denial.FORBIDDEN
        except AuthFailedError:
            raise SourceLost(Finding("zookeeper-login-refused", hosts=self._ensemble.hosts)) from None
        except KazooException:
            raise SourceLost(Finding("zookeeper-dropped", hosts=self._ensemble.hosts)) from None
        else:
            if ask is Ask.DATA:
                value = value[0] or b""
            elif ask is Ask.EXISTS:
                value = Denial.NO_NODE if value is None else True
        return TreeReply(ask, path, tag, value)

    def _on_reply(self, _result: Any) -> None:
        self._inbox.put(None)

    def _fire(self, ask: Ask, event: Any) -> None:
        if event.type != EventType.NONE:
            self._inbox.put(Fired(ask, event.path, event.type == EventType.CHANGED))
