"""The watcher process. Its main thread follows the list of clusters, and two others keep the leases."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from redis import RedisError

from bcs_sync import open_files
from bcs_sync.fleet import liveness, presence
from bcs_sync.fleet.broker import Sender
from bcs_sync.ledger.base import LEASE_SECONDS
from bcs_sync.ledger.publishing import extend_leases
from bcs_sync.settings.whole import Settings
from watcher.discovery import Departures, RosterWriter
from watcher.readers import Readers
from watcher.shared import Shared

_ROUND_SECONDS = 0.5


def watch(latest: Callable[[], Settings], only: str | None, stop: threading.Event) -> None:
    """`latest` gives the settings as their files have them."""
    open_files.raise_limit()
    writer, departures = RosterWriter(latest), Departures()
    shared = Shared(writer.fleet.installation, Sender(writer.fleet.redis_servers, lambda: writer.fleet))
    with closing(writer), closing(presence.Presence("watcher")) as shown, closing(Readers(shared, only)) as readers:
        threading.Thread(target=_keep_leases, args=(readers, stop), name="leases", daemon=True).start()
        threading.Thread(target=_repeat_heartbeats, args=(readers, shared, stop), name="idle", daemon=True).start()
        while not stop.is_set():
            for cluster, kinds in readers.found_kinds():
                writer.add_found_kinds(cluster, kinds)
            fleet = writer.refresh()
            departures.free(fleet, writer.roster, just_left=readers.follow(fleet))
            readers.balance()
            shared.slots.wake_next()
            with suppress(RedisError):
                shown.announce_if_due(latest(), lambda: not readers.any_has_stalled(liveness.STALE_SECONDS))
            # With a timeout, since a signal that lands on another thread does not wake this one.
            stop.wait(_ROUND_SECONDS)


def _keep_leases(readers: Readers, stop: threading.Event) -> None:
    """Under overload a reader can wait longer for its turn than its lease lasts."""
    while not stop.wait(LEASE_SECONDS / 4):
        with suppress(RedisError):  # the readers say what is wrong with Redis
            extend_leases(readers.leases())


def _repeat_heartbeats(readers: Readers, shared: Shared, stop: threading.Event) -> None:
    """If this is late or fails, each reader makes its own."""
    while not stop.wait(shared.heartbeat_seconds - time.monotonic() % shared.heartbeat_seconds):
        with suppress(RedisError):
            readers.repeat_heartbeats()
