"""Deletes records for `retire` as a sync would: not during a pause, within the rate limit, and when the target lets."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from math import ceil
from typing import TypeVar

from redis import RedisError

from bcs_sync.api.errors import Blocked, TargetError, Throttled
from bcs_sync.api.gate import WriteGate
from bcs_sync.api.target import Outcomes, Write
from bcs_sync.errors import SyncError
from bcs_sync.fleet.memory_store import memory_store
from bcs_sync.fleet.routes import Installation
from bcs_sync.fleet.targets import OpenTarget
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.pacing import Pace
from bcs_sync.ledger.reading import LedgerView
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.model.keys import Key
from bcs_sync.report.observe import naming_redis_errors
from bcs_sync.report.progress import Tell

_Result = TypeVar("_Result")

_RECHECK_SECONDS = 0.05
# Under a rate limit, a sync waits at most this long for one of our batches.
_PACED_BATCH_SECONDS = 0.25
_TRIES_IN_A_ROW = 10


def require_unpaused(installation: Installation, cluster: str, targets: Iterable[str]) -> None:
    """A pause that Redis has lost counts too."""
    memory = memory_store(installation)
    if _has_redis(servers := installation.redis_servers):
        with naming_redis_errors(servers):
            if not memory.recall_decisions(cluster):
                raise SyncError(f"it is unknown whether {cluster} is paused, since {memory.error}")
            paused = [each for each in targets if LedgerView(servers, cluster).target(each).paused_at]
    else:
        paused = [each for each in targets if each in memory.decisions_of(cluster).paused]
    if paused:
        raise _paused(cluster, paused[0])


def _has_redis(servers: RedisServers) -> bool:
    """False if the private one is not running. Nothing else writes then."""
    with suppress(RedisError, SyncError):
        return bool(not servers.is_private or redis_client.connect(servers).ping())
    return False


def _paused(cluster: str, target: str) -> SyncError:
    resume = f"bcs-sync resume --cluster {cluster} --target {target}"
    return SyncError(f"{cluster} {target} is paused, so its records stay; run `{resume}` first")


class PacedTarget:
    def __init__(self, target: OpenTarget, tell: Tell) -> None:
        self._target, self._tell = target, tell
        servers, cluster = target.redis_servers, target.cluster.id
        self._ledger = LedgerView(servers, cluster)
        self._pace = Pace(servers, cluster, target.name) if _has_redis(servers) else None
        self._rate = target.limits.max_writes_per_second
        self._checked_at = 0.0

    def delete(self, addresses: set[Key]) -> None:
        """In passes, since a record may have to wait for those below it."""
        remaining = set(addresses)
        size = ceil(self._rate * _PACED_BATCH_SECONDS) if self._rate else len(remaining)
        while count := len(remaining):
            errors: dict[Key, TargetError] = {}
            untried, idle = set(remaining), 0
            while untried:
                self._tell(f"Deleting {len(remaining):,} records from {self._target.name}")
                batch = [untried.pop() for _ in range(min(size, len(untried)))]
                outcomes = self.call(partial(self._send, batch), writes=len(batch))
                idle = 0 if outcomes else idle + 1
                if idle == _TRIES_IN_A_ROW:
                    raise TargetError(f"{self._target.name} gave no outcome for {batch[0]}")
                untried |= set(batch) - outcomes.keys()
                remaining -= {address for address, error in outcomes.items() if not error}
                errors |= {address: error for address, error in outcomes.items() if error}
            if len(remaining) == count:
                # What is blocked only waits for the others.
                raise min(errors.values(), key=lambda error: isinstance(error, Blocked))

    def call(self, work: Callable[[], _Result], *, writes: int = 0) -> _Result:
        """Does it once it may, and again after each pause that the target asks for."""
        with naming_redis_errors(self._target.redis_servers):
            for _ in range(_TRIES_IN_A_ROW - 1):
                with suppress(Throttled):
                    return self._attempt(work, writes)
            return self._attempt(work, writes)

    def _attempt(self, work: Callable[[], _Result], writes: int) -> _Result:
        self._await_target()
        if self._rate and writes:
            time.sleep(self._pace.reserve(writes, per_second=self._rate) if self._pace else writes / self._rate)
            self._await_target()
        try:
            return work()
        except Throttled as error:
            self._heed(error)
            raise

    def _send(self, batch: list[Key]) -> Outcomes:
        """Gives no outcome for a record that is still to be sent."""
        gate = WriteGate(self._target.limits.concurrency, self._may_send)
        outcomes = self._target.apply([Write(each, None) for each in batch], gate).outcomes
        answered = {address: error for address, error in outcomes.items() if not isinstance(error, Throttled)}
        if throttled := next((error for error in outcomes.values() if isinstance(error, Throttled)), None):
            if not answered:
                raise throttled
            self._heed(throttled)
        elif any(error and not isinstance(error, Blocked) for error in outcomes.values()) and all(outcomes.values()):
            self._target.probe()  # so that a target that is down is not tried for every record
        return answered

    def _heed(self, error: Throttled) -> None:
        if self._pace:
            self._pace.throttle(error.seconds, str(error))
        else:
            time.sleep(error.seconds)

    def _await_target(self) -> None:
        while self._pace:
            state, self._checked_at = self._ledger.target(self._target.name), time.monotonic()
            if state.paused_at:
                raise _paused(self._target.cluster.id, self._target.name)
            if not state.throttled:
                return
            self._tell(f"Waiting, since {state.throttled}")
            time.sleep(_RECHECK_SECONDS)

    def _may_send(self) -> bool:
        """Any of a batch's threads may ask."""
        if not self._pace or time.monotonic() < self._checked_at + _RECHECK_SECONDS:
            return True
        with suppress(RedisError, SyncError):  # the next batch says what is wrong
            state = self._ledger.target(self._target.name)
            if not (state.paused_at or state.throttled):
                self._checked_at = time.monotonic()
                return True
        return False
