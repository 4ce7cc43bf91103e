"""Looks up the addresses of hosts, for all clusters together.

libcurl would start threads for each cluster's lookups, and a slow one would stop all transfers when its cluster closes.
"""

import socket
import threading
import time
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from functools import cache

from bcs_sync.systems.kubernetes.tasks import Pool, Task, wait_until

_FRESH_SECONDS, _PATIENCE_SECONDS = 20, 15
# Apart, so that names whose lookups hang do not hold up the others again.
_LOOKUPS, _FAILED_LOOKUPS = Pool("names", 8), Pool("failed names", 4)
_lock = threading.Lock()


class _Host:
    def __init__(self, name: str) -> None:
        self.addresses: list[str] = []
        self._name, self._pool = name, _LOOKUPS
        self._lookup: futures.Future[None] | None = None
        self._fresh_until = 0.0

    def refresh(self) -> futures.Future[None]:
        if not self._lookup or (self._lookup.done() and time.monotonic() >= self._fresh_until):
            self._lookup = self._pool.submit(self._look_up)
        return self._lookup

    def _look_up(self) -> None:
        self._pool = _FAILED_LOOKUPS
        with suppress(OSError, ValueError):
            self.addresses = [str(each[4][0]) for each in socket.getaddrinfo(self._name, None, type=socket.SOCK_STREAM)]
            self._pool, self._fresh_until = _LOOKUPS, time.monotonic() + _FRESH_SECONDS


_host = cache(_Host)


def addresses_of(name: str, notify: Callable[[], None]) -> Task[list[str]]:
    """Empty if it has none. The last ones serve while a lookup runs or fails, so an outage of DNS stops no cluster."""
    with _lock:
        lookup = (host := _host(name)).refresh()
    if not host.addresses:
        lookup.add_done_callback(lambda _: notify())
        yield from wait_until(lookup.done, _PATIENCE_SECONDS)
    return host.addresses
