"""Frees the ledger of clusters that have left. Their records stay, and so do their memories."""

import time
from collections.abc import Iterable
from contextlib import suppress

from redis import RedisError

from bcs_sync.errors import SyncError
from bcs_sync.fleet.resolving import Fleet
from bcs_sync.fleet.roster import Roster
from bcs_sync.ledger.moving import LedgerMove

# By then no write is on its way any more, and a returning cluster would be listed afresh anyway.
_SEEN_LEAVING_SECONDS = 40
# A cluster that this process never had may be that of a watcher with other settings, which is down for a while.
_FOUND_ABSENT_SECONDS = 3600
_ROUND_SECONDS = 5


class Departures:
    def __init__(self) -> None:
        self._seen_leaving: set[str] = set()
        self._freed: set[str] = set()
        self._due = 0.0

    def add(self, clusters: Iterable[str]) -> None:
        self._seen_leaving.update(clusters)

    def free(self, fleet: Fleet, roster: Roster) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _ROUND_SECONDS
        present = set(fleet.ids)
        self._freed -= present
        for cluster in (self._seen_leaving | roster.with_records()) - present - self._freed:
            patience = _SEEN_LEAVING_SECONDS if cluster in self._seen_leaving else _FOUND_ABSENT_SECONDS
            with suppress(RedisError, SyncError):
                if LedgerMove(fleet.redis_servers, cluster).free(unwatched_for=patience):
                    self._freed.add(cluster)
                    self._seen_leaving.discard(cluster)
