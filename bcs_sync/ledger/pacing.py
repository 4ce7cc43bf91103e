"""How fast the whole fleet may write to one target, and how soon a task is sent again."""

from math import ceil

from bcs_sync.ledger.base import TargetAccess, throttles
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.model.findings import Text, dump_text


class Pace(TargetAccess):
    _script_name = "pacing"

    def __init__(self, servers: RedisServers, cluster: str, target: str) -> None:
        super().__init__(servers, cluster, target, runs_anywhere=True)
        self._separate = None

    def reserve(self, writes: int, *, per_second: float) -> float:
        """Seconds until these writes may start."""
        return float(self._call("reserve", writes=writes, rate=per_second)) / 1000

    def throttle(self, seconds: float, reason: Text) -> None:
        """No sync or plan of any cluster starts for this long."""
        self._call("throttle", ms=max(ceil(seconds * 1000), 1), reason=dump_text(reason))
        throttles.cache_clear()

    def note_writer(self) -> None:
        self._call("note_writer")

    def has_other_writer(self) -> bool:
        """Whether another cluster has written to the target lately."""
        return bool(self._call("has_other_writer"))


class Wakes(TargetAccess):
    """Prolongs the flag that says that a task is queued. A task that has begun has removed its flag for good."""

    def expect_sync(self, shard: int, *, within: float) -> None:
        self._redis.pexpire(self._at(self._target, "woken", str(shard)), round(within * 1000))

    def expect_plan(self, *, within: float) -> None:
        self._redis.pexpire(self._at(self._target, "plan-woken"), round(within * 1000))
