"""The watcher process: a reader thread for each cluster, as they come and go."""

import logging
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from redis import RedisError

from bcs_sync.fleet import liveness, presence
from bcs_sync.fleet.routes import Route
from bcs_sync.ledger import redis_client
from bcs_sync.settings import Settings
from watcher.discovery import RosterKeeper
from watcher.reader import ClusterReader

_log = logging.getLogger(__name__)

_MAX_CLUSTERS = 10_000
_ROSTER_SECONDS = 0.5


def watch(settings: Settings, only: str | None, stop: threading.Event) -> None:
    keeper = RosterKeeper(settings, stop)
    presence = _Presence(settings)
    running: dict[str, tuple[ClusterReader, Future[None]]] = {}
    with ThreadPoolExecutor(_MAX_CLUSTERS, thread_name_prefix="reader") as pool:
        try:
            while not stop.is_set():
                current = keeper.refresh()
                wanted = {each.id: each for each, _ in current.select() if not only or each.id.lower() == only.lower()}
                for name, (reader, future) in list(running.items()):
                    while not reader.found_records.empty():
                        keeper.remember(name, *reader.found_records.get())
                    if future.done():
                        del running[name]
                        future.result()
                    elif name not in wanted or wanted[name].biz_id != reader.cluster.biz_id:
                        if not reader.stop.is_set():
                            _log.info("%s: %s", name, "its business changed" if name in wanted else "it left the list")
                        reader.stop.set()
                for name in wanted.keys() - running.keys():
                    interests = {
                        target: Route(current, wanted[name], target).kinds
                        for target in current.targets_of(wanted[name])
                    }
                    reader = ClusterReader(current, wanted[name], interests)
                    running[name] = reader, pool.submit(reader.run)
                presence.show(reader for reader, _ in running.values())
                # With a timeout, since a signal that lands on another thread does not wake this one.
                stop.wait(_ROSTER_SECONDS)
        finally:
            for reader, _ in running.values():
                reader.stop.set()
            presence.withdraw()


class _Presence:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process = presence.Process.of(settings, "watcher")
        self._due = 0.0

    def show(self, readers: Iterable[ClusterReader]) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + presence.INTERVAL
        if all(now - reader.stirred_at < liveness.STALE_SECONDS for reader in readers):
            liveness.touch(self._settings, "watcher")
        with suppress(RedisError):
            presence.announce(redis_client.connect(self._settings), self._process)

    def withdraw(self) -> None:
        with suppress(RedisError):
            presence.withdraw(redis_client.connect(self._settings), self._process)
