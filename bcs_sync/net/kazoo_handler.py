"""kazoo's threading handler, without the hand-overs and system calls that take most of a read's CPU."""

import select
from collections.abc import Sequence
from typing import Any

from kazoo.handlers.threading import SequentialThreadingHandler


class InlineHandler(SequentialThreadingHandler):  # type: ignore[misc]
    """Callbacks run on the connection's own thread, so they must never block or call ZooKeeper."""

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
