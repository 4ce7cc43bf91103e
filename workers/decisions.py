"""Keeps each cluster's pauses, holds and identity in the database, and gives them back to a ledger that lost them."""

import logging
import time

from bcs_sync.database.spec import DatabaseSpec, DatabaseUnavailable
from bcs_sync.ledger.deciding import DecisionLedger
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.logs import LogOnce
from bcs_sync.settings.plugins import TARGETS

_log_once = LogOnce(logging.getLogger(__name__))

_RETRY_SECONDS = 15


def keep_now(servers: RedisServers, database: DatabaseSpec, cluster: str) -> None:
    """Raises DatabaseUnavailable."""
    from bcs_sync.database import memories  # the sync pools do without SQLAlchemy

    kept = memories.load(database, cluster)
    current = DecisionLedger(servers, cluster, TARGETS.names).exchange(kept)
    if current.decisions != kept.decisions:
        memories.save(database, cluster, current)


class Keeper:
    """After a failure it leaves the database alone for a while, or each of many clusters would wait for it."""

    def __init__(self) -> None:
        self.error = ""
        self._retry_at = 0.0

    def keep(self, servers: RedisServers, database: DatabaseSpec, cluster: str) -> bool:
        """False if the database may have decisions that the ledger lacks."""
        if time.monotonic() >= self._retry_at:
            try:
                keep_now(servers, database, cluster)
            except DatabaseUnavailable as error:
                self.error, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS
                _log_once.report("decisions", f"{error}; meanwhile pauses, holds and identities are only in Redis")
            else:
                self.error = ""
                _log_once.clear("decisions")
        # The default file is absent for good on a host that cannot write it.
        return not (self.error and database.url) or DecisionLedger(servers, cluster).read_at() > 0
