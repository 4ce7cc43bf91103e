"""How fast the whole fleet may write to one target."""

from math import ceil

from bcs_sync.ledger.base import LedgerAccess
from bcs_sync.settings import Settings


class Pace(LedgerAccess):
    _script_name = "pacing"

    def __init__(self, settings: Settings, cluster: str, target: str) -> None:
        super().__init__(settings, cluster, target=target)

    def reserve(self, writes: int, *, per_second: float) -> float:
        """Seconds until these writes may start."""
        return float(self._call("reserve", writes=writes, rate=per_second)) / 1000

    def throttle(self, seconds: float, reason: str) -> None:
        """No sync or plan of any cluster starts for this long."""
        self._call("throttle", ms=max(ceil(seconds * 1000), 1), reason=reason)
