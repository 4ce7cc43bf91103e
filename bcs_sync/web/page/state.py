"""What the page shows."""

import threading
import time
from collections import deque
from contextlib import suppress
from heapq import nsmallest
from itertools import islice

from bcs_sync.errors import SyncError
from bcs_sync.ledger.inspecting import Inspector
from bcs_sync.report.failures import failures
from bcs_sync.report.observe import naming_redis_errors, observe
from bcs_sync.report.scope import Scope
from bcs_sync.report.status import Json, report

_SAMPLE_SECONDS = 2
_PLOT_SECONDS = 900
_FAILURES_SHOWN = 100
_HELD_SHOWN = 500


class PageState:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        # A time, and each target's worst lag over all clusters. Empty while Redis is away.
        self._lags: deque[tuple[float, dict[str, float]]] = deque(maxlen=_PLOT_SECONDS // _SAMPLE_SECONDS)

    def start_sampling(self) -> None:
        threading.Thread(target=self._sample, daemon=True).start()

    def read(self) -> Json:
        settings, now = self._scope.settings, time.time()
        state = report(self._scope) | {"failed": [], "held": [], "plot_seconds": _PLOT_SECONDS}
        state["lag"] = [(round(at - now, 1), lags) for at, lags in self._lags.copy()]
        with suppress(SyncError), naming_redis_errors(settings):  # the report names it
            pairs = self._scope.live_pairs()
            state["failed"] = list(islice(failures(settings, pairs, sample=True), _FAILURES_SHOWN))
            state["held"] = [held for cluster, name in pairs if (held := self._held(cluster.id, name))["count"]]
        return state

    def _held(self, cluster: str, target: str) -> Json:
        keys = Inspector(self._scope.settings, cluster).held(target)
        return {"cluster": cluster, "target": target, "count": len(keys), "keys": nsmallest(_HELD_SHOWN, keys)}

    def _sample(self) -> None:
        while True:
            lags: dict[str, float] = {}
            with suppress(SyncError):
                for cluster in observe(self._scope).clusters:
                    lags |= {name: max(target.lag, lags.get(name, 0)) for name, target in cluster.targets.items()}
            self._lags.append((time.time(), lags))
            time.sleep(_SAMPLE_SECONDS)
