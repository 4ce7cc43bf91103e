"""Whether a request may begin just now. Any of a batch's threads may ask."""

import time

from redis import RedisError

from bcs_sync.ledger.base import Fenced
from bcs_sync.ledger.lease import KeptLease
from bcs_sync.ledger.log import LogLedger
from bcs_sync.ledger.syncing import ShardLedger

# Asking before every request would double the calls to Redis.
_RECHECK_SECONDS = 0.05
_WAIT_STEP_SECONDS = 0.25


class WritePermit:
    """It ends for good with the lease, with our turn in an election, and with a pause."""

    def __init__(self, ledger: ShardLedger | LogLedger, lease: KeptLease) -> None:
        self._ledger, self._lease = ledger, lease
        self._checked_at = time.monotonic()
        self.has_ended = False

    def holds(self) -> bool:
        if not self.has_ended and (now := time.monotonic()) - self._checked_at > _RECHECK_SECONDS:
            try:
                self.has_ended |= not self._ledger.renew()
                self._checked_at = now
                self._lease.note_renewal(now)
            except (Fenced, RedisError):
                self.has_ended = True
        return not self.has_ended and self._lease.holds()

    def wait(self, seconds: float) -> None:
        """Returns early if the permit ends."""
        while seconds > 0 and self.holds():
            time.sleep(min(seconds, _WAIT_STEP_SECONDS))
            seconds -= _WAIT_STEP_SECONDS
