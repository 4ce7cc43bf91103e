"""The flags that say that a task is queued. While one stands, no second task is sent."""

from bcs_sync.ledger.base import LedgerAccess
from bcs_sync.ledger.servers import RedisServers


class Wakes(LedgerAccess):
    """It only prolongs a flag. A task that has begun has removed its own, and that stays so."""

    def __init__(self, servers: RedisServers, cluster: str, target: str) -> None:
        super().__init__(servers, cluster)
        self._target = target

    def expect_sync(self, shard: int, *, within: float) -> None:
        self._redis.pexpire(self._at(self._target, "woken", str(shard)), round(within * 1000))

    def expect_plan(self, *, within: float) -> None:
        self._redis.pexpire(self._at(self._target, "plan-woken"), round(within * 1000))
