"""The pauses that targets have asked for. They are on the broker, where a separate ledger's scripts cannot look."""

import time
from functools import lru_cache
from typing import Any

from bcs_sync.ledger import redis_client
from bcs_sync.ledger.servers import RedisServers

# As long as a sync goes without asking whether it may still write.
_FRESH_SECONDS = 0.05


def current(servers: RedisServers, targets: tuple[str, ...]) -> dict[str, str]:
    """The reasons, by target."""
    return _read(servers, targets, time.monotonic() // _FRESH_SECONDS) if targets else {}


@lru_cache
def _read(servers: RedisServers, targets: tuple[str, ...], _period: float) -> dict[str, str]:
    stored: Any = redis_client.connect(servers).mget([f"bcs:throttled:{each}" for each in targets])
    return {target: reason.decode() for target, reason in zip(targets, stored, strict=True) if reason}


def forget() -> None:
    _read.cache_clear()
