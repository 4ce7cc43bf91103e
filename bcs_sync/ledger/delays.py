"""How long changes took to reach each target, as one histogram for the whole fleet.

It lies on the broker, and not in each cluster's ledger. A sum over clusters would fall whenever one of them left or
could not be read, and Prometheus would take that for a restart.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import accumulate
from math import inf
from typing import Any, NamedTuple

from redis import RedisError

from bcs_sync.ledger import redis_client
from bcs_sync.ledger.servers import RedisServers

_BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 900.0, 3600.0, inf)
_KEY = "bcs:delays:{}"  # hash for each target: a bucket's upper bound -> its own count, and "sum" -> seconds


class Delays(NamedTuple):
    counts: dict[float, int]  # how many took at most so many seconds
    seconds: float  # of all together


def add(servers: RedisServers, target: str, seconds: Collection[float]) -> None:
    counts, key = Counter(_BOUNDS[bisect_left(_BOUNDS, each)] for each in seconds), _KEY.format(target)
    # A figure is not worth stopping a sync for.
    with suppress(RedisError), redis_client.connect(servers).pipeline(transaction=False) as pipeline:
        for bound, count in counts.items():
            pipeline.hincrby(key, str(bound), count)
        pipeline.hincrbyfloat(key, "sum", sum(seconds))
        pipeline.execute()


def read(servers: RedisServers, target: str) -> Delays:
    stored: Any = redis_client.connect(servers).hgetall(_KEY.format(target))
    counts = accumulate(int(stored.get(str(bound).encode(), 0)) for bound in _BOUNDS)
    return Delays(dict(zip(_BOUNDS, counts, strict=True)), float(stored.get(b"sum", 0)))
