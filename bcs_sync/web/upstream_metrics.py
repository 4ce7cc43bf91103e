"""bcs-mesos-watch's metrics, under its names and labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric, UnknownMetricFamily

from bcs_sync.ledger.reading import LedgerView
from bcs_sync.report.observe import ClusterState
from bcs_sync.report.scope import Scope
from bcs_sync.systems.mesos.kinds import EXPORT_SERVICE, SCHEDULER_KINDS
from bcs_sync.systems.storage.tally import BUCKETS

_REQUEST_LABELS = ("cluster_id", "datatype", "action", "handler", "status")
_STARTING, _WELL, _REGISTRATION_FAILED, _NOT_RUNNING = 0, 1, 2, 4


class UpstreamMetrics:
    """Two of its counters are untyped, since a counter's name must end in _total."""

    def __init__(self, scope: Scope, clusters: list[ClusterState]) -> None:
        self._clusters = [each for each in clusters if "storage" in each.targets]
        self._views = {each.cluster.id: LedgerView(scope.settings, each.cluster.id) for each in self._clusters}

    def collect(self) -> Iterator[Metric]:
        yield from self._writes()
        yield from self._queues()
        if self._clusters:
            yield from self._states()

    def _writes(self) -> Iterator[Metric]:
        syncs = Metric("bkbcs_mesoswatch_sync", "Records written to storage.", "counter")
        requests: defaultdict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
        for cluster, view in self._views.items():
            for name, amount in sorted(view.counts("storage").items()):
                match name.split():
                    case ["sync", datatype, action, status]:
                        labels = {"cluster_id": cluster, "datatype": datatype, "action": action, "status": status}
                        syncs.add_sample(f"{syncs.name}_total", labels, amount)
                    case ["request", *values, part] if "events" not in values:
                        requests[cluster, *values][part] = amount
        prefix = "bkbcs_mesoswatch_storage_request"
        totals = UnknownMetricFamily(f"{prefix}_total_num", "Requests to storage.", labels=_REQUEST_LABELS)
        times = HistogramMetricFamily(f"{prefix}_latency_time", "Seconds per request.", labels=_REQUEST_LABELS)
        bounds = [*(f"{bound:g}" for bound in BUCKETS), "+Inf"]
        for series, parts in requests.items():
            counts = list(accumulate(parts.get(str(index), 0) for index in range(len(bounds))))
            totals.add_metric(series, counts[-1])
            times.add_metric(series, list(zip(bounds, counts, strict=True)), parts.get("sum", 0))
        yield from (syncs, totals, times)

    def _queues(self) -> Iterator[Metric]:
        family: dict[str, Any] = {"labels": ("cluster_id", "handler")}
        waiting = GaugeMetricFamily("bkbcs_mesoswatch_queue_total_num", "Records that wait for storage.", **family)
        dropped = UnknownMetricFamily(
            "bkbcs_mesoswatch_queue_handler_discard_events", "None is ever dropped.", **family
        )
        for each in self._clusters:
            cluster, is_busy = each.cluster.id, each.targets["storage"].pending
            pending = self._views[cluster].pending_by_kind("storage") if is_busy else Counter()
            by_handler = {kind: pending[kind] for kind in (*SCHEDULER_KINDS, EXPORT_SERVICE)}
            for handler, count in sorted((by_handler | {"ccstore": pending.total()}).items()):
                waiting.add_metric((cluster, handler), count)
                dropped.add_metric((cluster, handler), 0)
        yield from (waiting, dropped)

    def _states(self) -> Iterator[Metric]:
        """Upstream gives these no labels, so each tells of the cluster that is worst off."""
        storages = [each.targets["storage"] for each in self._clusters]
        leads = all(each.source.leader and each.targets["storage"].has_turn for each in self._clusters)
        state = max(map(_cluster_state, self._clusters), key=lambda each: (each != _WELL, each))
        works = not any(each.down or each.plan_error for each in storages)
        yield GaugeMetricFamily("bkbcs_datawatch_mesos_role_state", "1 leader, 0 standby.", leads)
        yield GaugeMetricFamily("bkbcs_datawatch_mesos_cluster_state", "0 starting, 1 well, above 1 failing.", state)
        yield GaugeMetricFamily("bkbcs_datawatch_mesos_storage_state", "1 while storage works, else 0.", works)


def _cluster_state(state: ClusterState) -> int:
    if not state.source.leader or state.source.error:
        return _NOT_RUNNING
    if state.targets["storage"].election_failed:
        return _REGISTRATION_FAILED
    return _WELL if state.source.coverage else _STARTING
