"""How fast the whole fleet may write to one target."""

from math import ceil

from bcs_sync.ledger import throttles
from bcs_sync.ledger.base import LedgerAccess
from bcs_sync.ledger.servers import RedisServers


class Pace(LedgerAccess):
    _script_name = "pacing"

    def __init__(self, servers: RedisServers, cluster: str, target: str) -> None:
        super().__init__(servers, cluster, target=target, runs_anywhere=True)
        self._separate = None

    def reserve(self, writes: int, *, per_second: float) -> float:
        """Seconds until these writes may start."""
        return float(self._call("reserve", writes=writes, rate=per_second)) / 1000

    def throttle(self, seconds: float, reason: str) -> None:
        """No sync or plan of any cluster starts for this long."""
        self._call("throttle", ms=max(ceil(seconds * 1000), 1), reason=reason)
        throttles.forget()

    def note_writer(self) -> None:
        self._call("note_writer")

    def has_other_writer(self) -> bool:
        """Whether another cluster has written to the target lately."""
        return bool(self._call("has_other_writer"))
