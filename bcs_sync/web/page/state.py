"""What the page shows."""

import threading
import time
from collections import deque
from contextlib import suppress
from heapq import nsmallest
from itertools import islice

from redis import RedisError

from bcs_sync.errors import SyncError
from bcs_sync.ledger.inspecting import Inspector
from bcs_sync.ledger.reading import LedgerView
from bcs_sync.report.failures import failures
from bcs_sync.report.observe import naming_redis_errors
from bcs_sync.report.scope import LiveScope, by_cluster
from bcs_sync.report.status import Json, report

_SAMPLE_SECONDS = 2
# With hundreds of clusters, samples become rarer to keep within this.
_SAMPLING_SHARE_OF_A_CORE = 0.01
_PLOT_SECONDS = 900
_FAILURES_SHOWN = 100
_HELD_SHOWN = 500


class PageState:
    def __init__(self, scope: LiveScope) -> None:
        self._scope = scope
        # A time, and each target's worst lag over all clusters. Empty while Redis is away.
        self._lags: deque[tuple[float, dict[str, float]]] = deque(maxlen=_PLOT_SECONDS // _SAMPLE_SECONDS)

    def start_sampling(self) -> None:
        threading.Thread(target=self._sample, daemon=True).start()

    def read(self) -> Json:
        scope = self._scope()
        settings, now = scope.settings, time.time()
        state = report(scope) | {"failed": [], "held": [], "plot_seconds": _PLOT_SECONDS}
        state["lag"] = [(round(at - now, 1), lags) for at, lags in self._lags.copy() if now - at <= _PLOT_SECONDS]
        with suppress(SyncError), naming_redis_errors(settings):  # the report names it
            pairs = scope.live_pairs()
            state["failed"] = list(islice(failures(settings, pairs, sample=True), _FAILURES_SHOWN))
            state["held"] = [held for cluster, name in pairs if (held := self._held(cluster.id, name))["count"]]
        return state

    def _held(self, cluster: str, target: str) -> Json:
        keys = Inspector(self._scope().settings, cluster).held(target)
        return {"cluster": cluster, "target": target, "count": len(keys), "keys": nsmallest(_HELD_SHOWN, keys)}

    def _sample(self) -> None:
        while True:
            began = time.thread_time()
            self._lags.append((time.time(), self._worst_lags()))
            time.sleep(max(_SAMPLE_SECONDS, (time.thread_time() - began) / _SAMPLING_SHARE_OF_A_CORE))

    def _worst_lags(self) -> dict[str, float]:
        lags: dict[str, float] = {}
        scope = self._scope()
        with suppress(SyncError, RedisError):
            for cluster, names in by_cluster(scope.live_pairs()):
                with suppress(SyncError):
                    found = LedgerView(scope.settings, cluster.id).lags(names)
                    lags |= {name: max(lag, lags.get(name, 0)) for name, lag in found.items()}
        return lags
