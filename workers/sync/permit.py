"""Whether a request may begin just now: we must still have the right to write, and the target must work."""

import time
from collections.abc import Callable, Iterable

from redis import RedisError

from bcs_sync.api.errors import TargetError, Throttled
from bcs_sync.fleet.targets import OpenTarget
from bcs_sync.ledger.base import Fenced
from bcs_sync.ledger.lease import KeptLease
from bcs_sync.ledger.log import LogLedger
from bcs_sync.ledger.pacing import Pace
from bcs_sync.ledger.syncing import ShardLedger
from bcs_sync.model.findings import Text, text_of

# Asking before every request would double the calls to Redis.
_RECHECK_SECONDS = 0.05
_WAIT_STEP_SECONDS = 0.25


class WritePermit:
    """It ends for good with the lease, with our turn in an election, and with a pause. Any thread may ask."""

    def __init__(self, ledger: ShardLedger | LogLedger, lease: KeptLease) -> None:
        self._ledger, self._lease = ledger, lease
        self._checked_at = time.monotonic()
        self.has_ended = False

    def ask(self, call: Callable[[], bool]) -> bool:
        """`call` renews the lease, and says whether we may still write."""
        if not self.has_ended:
            asked_at = time.monotonic()
            self.has_ended |= not call()
            self._checked_at = asked_at
            self._lease.note_renewal(asked_at)
        return not self.has_ended

    def holds(self) -> bool:
        if time.monotonic() - self._checked_at > _RECHECK_SECONDS:
            try:
                self.ask(self._ledger.renew)
            except (Fenced, RedisError):
                self.has_ended = True
        return not self.has_ended and self._lease.holds()

    def wait(self, seconds: float) -> None:
        """Returns early if the permit ends."""
        while seconds > 0 and self.holds():
            time.sleep(min(seconds, _WAIT_STEP_SECONDS))
            seconds -= _WAIT_STEP_SECONDS


def find_outage(target: OpenTarget, errors: Iterable[TargetError | None] = ()) -> Text | None:
    """A failed write is the record's own fault only if reading still works. The whole fleet is told of an outage."""
    try:
        for error in errors:
            if isinstance(error, Throttled):
                raise error
        target.probe()
    except Throttled as error:
        Pace(target.redis_servers, *target.pair).throttle(error.seconds, text_of(error))
        return text_of(error)
    except TargetError as error:
        ShardLedger(target.redis_servers, *target.pair, 0).set_down(text_of(error))
        return text_of(error)
    return None
