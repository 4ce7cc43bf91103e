"""The fleet's clock is Redis's. A time that one machine notes and another judges comes from here."""

import time
from contextlib import suppress

from redis import RedisError

from bcs_sync.errors import SyncError
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.servers import RedisServers

_MEASURE_SECONDS = 10

_skew, _measured_at = 0.0, 0.0


def now(servers: RedisServers) -> float:
    """In Unix seconds."""
    return skew(servers) + time.time()


def skew(servers: RedisServers) -> float:
    """How far this machine's clock is behind Redis's. While Redis is away, it is the last one known, or else 0."""
    global _skew, _measured_at
    # By the wall clock, so that setting it brings a new measurement.
    if not 0 <= (asked_at := time.time()) - _measured_at < _MEASURE_SECONDS:
        _measured_at = asked_at
        with suppress(RedisError, SyncError):
            seconds, microseconds = redis_client.connect(servers).time()
            told = seconds + microseconds / 1e6
            # The least that explains the answer, so that a slow one shifts no clock that is right.
            _skew = told - min(max(told, asked_at), time.time())
    return _skew


def estimate() -> float:
    """Like `now`, for those who must not wait for Redis."""
    return time.time() + _skew
