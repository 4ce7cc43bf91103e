"""Workarounds for kazoo 2.11.

Two more of its habits shape its callers. It drops all watches at any disconnect, and it offers a rebuilt ensemble its
old position for ever, which that refuses. So a client that was away is replaced, never revived.
"""

import select
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kazoo.exceptions import KazooException
from kazoo.handlers.threading import KazooTimeoutError, SequentialThreadingHandler

# Its timeout is not among its own exceptions.
KAZOO_ERRORS = (KazooException, KazooTimeoutError)
# It has no limit on calls in flight, and blocks its caller at about 278 unsent ones.
MAX_CALLS_IN_FLIGHT = 200


def stop_client(client: Any) -> None:
    """On a thread: stopping waits for the server, which may be the very thing that is gone."""

    def stop() -> None:
        with suppress(KazooException, OSError):
            client.stop()
            client.close()

    threading.Thread(target=stop, daemon=True).start()


class InlineHandler(SequentialThreadingHandler):  # type: ignore[misc]
    """Its threading handler, without the hand-overs and system calls that take most of a read's CPU.

    Callbacks run on the connection's own thread, so they must never block or call ZooKeeper.
    """

    def start(self) -> None:
        """With no workers running, kazoo calls completions directly."""

    def dispatch_callback(self, callback: Any) -> None:
        callback.func(*callback.args)

    def select(
        self, readers: Sequence[Any], writers: Sequence[Any], _: object, timeout: float | None = None
    ) -> tuple[list[Any], list[Any], list[Any]]:
        # kazoo's own makes and closes an epoll each time, four times for each read.
        poller, sockets = select.poll(), {each.fileno(): each for each in (*readers, *writers)}
        for number in sockets:
            if number < 0:
                raise OSError("the socket is closed")
            poller.register(number, select.POLLIN if readers else select.POLLOUT)
        ready = [sockets[number] for number, _ in poller.poll(None if timeout is None else timeout * 1000)]
        return (ready, [], []) if readers else ([], ready, [])
