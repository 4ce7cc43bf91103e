"""`wait`: returns once the targets hold everything that the sources held when it was called."""

import time

from redis import RedisError

from bcs_sync import _redis
from bcs_sync._ledger.reading import LedgerView
from bcs_sync.errors import SyncError
from bcs_sync.settings import Settings
from console import _health
from console._observe import Observation, Pairs, observe
from console._output import say, warn

_POLL_SECONDS = 0.1


class Rest:
    """Asks for a snapshot first, since a change may still be on its way to the ledger."""

    def __init__(self, settings: Settings, pairs: Pairs) -> None:
        self._settings = settings
        self._pairs = pairs
        self._asked_at: dict[str, int] = {}
        self.seen: Observation | None = None
        self.obstacles: list[str] = []

    def is_reached(self) -> bool:
        self.seen = None
        try:
            for cluster, _ in self._pairs:
                if cluster.id not in self._asked_at:
                    self._asked_at[cluster.id] = LedgerView(self._settings, cluster.id).request_snapshot()
            self.seen = observe(self._settings, self._pairs)
            self.obstacles = self.seen.unfinished(self._asked_at)
        except SyncError as error:
            self.obstacles = [str(error)]
        except RedisError as error:
            self.obstacles = [_redis.describe_error(self._settings, error)]
        return not self.obstacles

    def explanation(self) -> list[str]:
        return self.obstacles + (_health.problems(self._settings, self.seen) if self.seen else [])


def wait(settings: Settings, pairs: Pairs, *, timeout: float) -> int:
    deadline = time.monotonic() + timeout
    rest = Rest(settings, pairs)
    while not rest.is_reached():
        if time.monotonic() >= deadline:
            warn(f"Not in sync after {timeout:g} s:")
            for line in rest.explanation():
                warn(f"  - {line}")
            return 1
        time.sleep(_POLL_SECONDS)
    targets = [target for each in (rest.seen.clusters if rest.seen else []) for target in each.targets.values()]
    if any(target.failed or target.held for target in targets):
        say("Nothing is pending, but some objects failed or some deletions are held; see `bcs-sync status`.")
    else:
        say("Nothing is pending.")
    return 0
