"""Keeps each cluster's pauses, holds and identity in the database, and gives them back to a ledger that lost them."""

import logging
import time

from bcs_sync.database.spec import DatabaseUnavailable
from bcs_sync.ledger.deciding import DecisionLedger
from bcs_sync.logs import LogOnce
from bcs_sync.settings import Settings
from bcs_sync.settings.plugins import TARGETS

_log_once = LogOnce(logging.getLogger(__name__))

_RETRY_SECONDS = 15


def keep_now(settings: Settings, cluster: str) -> None:
    """Raises DatabaseUnavailable."""
    from bcs_sync.database import memories  # the sync pools do without SQLAlchemy

    kept = memories.load(settings.database, cluster)
    current = DecisionLedger(settings.redis_servers, cluster, TARGETS.names).exchange(kept)
    if current.decisions != kept.decisions:
        memories.save(settings.database, cluster, current)


class Keeper:
    """After a failure it leaves the database alone for a while, or each of many clusters would wait for it."""

    def __init__(self) -> None:
        self.error = ""
        self._retry_at = 0.0

    def keep(self, settings: Settings, cluster: str) -> bool:
        """False if the database may have decisions that the ledger lacks."""
        if time.monotonic() >= self._retry_at:
            try:
                keep_now(settings, cluster)
            except DatabaseUnavailable as error:
                self.error, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS
                _log_once.report("decisions", f"{error}; meanwhile pauses, holds and identities are only in Redis")
            else:
                self.error = ""
                _log_once.clear("decisions")
        # The default file is absent for good on a host that cannot write it.
        return (
            not (self.error and settings.history.url) or DecisionLedger(settings.redis_servers, cluster).read_at() > 0
        )
