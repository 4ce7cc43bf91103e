"""The watcher process. Its main thread follows the list of clusters, and another keeps the leases."""

import threading
import time
from contextlib import closing, suppress

from redis import RedisError

from bcs_sync import open_files
from bcs_sync.fleet import liveness, presence
from bcs_sync.fleet.broker import Sender
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.base import LEASE_SECONDS
from bcs_sync.ledger.publishing import extend_leases
from bcs_sync.settings import Settings
from watcher.departures import Departures
from watcher.discovery import RosterKeeper
from watcher.readers import Readers
from watcher.shared import Shared

_ROUND_SECONDS = 0.5


def watch(settings: Settings, only: str | None, stop: threading.Event) -> None:
    open_files.raise_limit()
    keeper, departures = RosterKeeper(settings, stop), Departures()
    with closing(_Presence(settings)) as shown, closing(Readers(Shared(settings, Sender(settings)), only)) as readers:
        threading.Thread(target=_keep_leases, args=(readers, stop), name="leases", daemon=True).start()
        while not stop.is_set():
            for found in readers.found_records():
                keeper.remember(*found)
            current = keeper.refresh()
            departures.add(readers.follow(current))
            departures.free(current, keeper.roster)
            readers.balance()
            shown.show(readers)
            # With a timeout, since a signal that lands on another thread does not wake this one.
            stop.wait(_ROUND_SECONDS)


def _keep_leases(readers: Readers, stop: threading.Event) -> None:
    """Under overload a reader can wait longer for its turn than its lease lasts."""
    while not stop.wait(LEASE_SECONDS / 4):
        with suppress(RedisError):  # the readers say what is wrong with Redis
            extend_leases(readers.leases())


class _Presence:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process = presence.Process.of(settings, "watcher")
        self._due = 0.0

    def show(self, readers: Readers) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + presence.INTERVAL
        if not readers.any_has_stalled(liveness.STALE_SECONDS):
            liveness.touch(self._settings, "watcher")
        with suppress(RedisError):
            presence.announce(redis_client.connect(self._settings), self._process)

    def close(self) -> None:
        with suppress(RedisError):
            presence.withdraw(redis_client.connect(self._settings), self._process)
