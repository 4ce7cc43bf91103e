"""The metrics of bcs-mesos-watch and bcs-k8s-watch, under their names and labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric, UnknownMetricFamily

from bcs_sync.ledger.inspecting import Inspector
from bcs_sync.ledger.log import DROPPED
from bcs_sync.ledger.reading import Counters
from bcs_sync.model.keys import kind_of
from bcs_sync.report.observe import ClusterState
from bcs_sync.report.scope import Scope
from bcs_sync.systems.kubernetes.kinds import EVENT
from bcs_sync.systems.kubernetes.settings import KubernetesCluster
from bcs_sync.systems.mesos.settings import EXPORT_SERVICE, SCHEDULER_KINDS
from bcs_sync.systems.storage.tally import BUCKETS

_REQUEST_LABELS = ("cluster_id", "datatype", "action", "handler", "status")
_KUBERNETES_REQUEST_LABELS = ("cluster_id", "handler", "resource_type", "method", "status")
_STARTING, _WELL, _REGISTRATION_FAILED, _NOT_RUNNING = 0, 1, 2, 4

# By the values of the labels, and then by the index of a bucket or "sum".
_Requests = dict[tuple[str, ...], dict[str, float]]


class UpstreamMetrics:
    """Two of its counters are untyped, since a counter's name must end in _total."""

    def __init__(self, scope: Scope, clusters: list[ClusterState], counters: Counters) -> None:
        self._clusters = [each for each in clusters if "storage" in each.targets]
        self._views = {each.cluster.id: Inspector(scope.redis_servers, each.cluster.id) for each in self._clusters}
        self._counts = {cluster: counters[cluster, "storage"] for cluster in self._views}
        self._pending = {
            each.cluster.id: self._views[each.cluster.id].pending_by_kind("storage")
            if each.targets["storage"].pending
            else Counter()
            for each in self._clusters
        }
        self._kubernetes = [each for each in self._clusters if each.cluster.source == "kubernetes"]
        self._mesos = [each for each in self._clusters if each.cluster.is_mesos]

    def collect(self) -> Iterator[Metric]:
        if self._mesos:
            yield from self._writes()
            yield from self._queues()
            yield from self._states()
        if self._kubernetes:
            yield from self._kubernetes_requests()
            yield from self._kubernetes_queues()
        if len(self._kubernetes) == 1:
            yield from self._kubernetes_watchers(self._kubernetes[0])

    def _writes(self) -> Iterator[Metric]:
        syncs = Metric("bkbcs_mesoswatch_sync", "Records written to storage.", "counter")
        requests: _Requests = defaultdict(dict)
        for cluster in (each.cluster.id for each in self._mesos):
            for name, amount in sorted(self._counts[cluster].items()):
                match name.split():
                    case ["sync", datatype, action, status]:
                        labels = {"cluster_id": cluster, "datatype": datatype, "action": action, "status": status}
                        syncs.add_sample(f"{syncs.name}_total", labels, amount)
                    case ["request", *values, part]:
                        requests[cluster, *values][part] = amount
        yield syncs
        yield from _request_families("bkbcs_mesoswatch_storage_request", _REQUEST_LABELS, requests)

    def _queues(self) -> Iterator[Metric]:
        labels = ("cluster_id", "handler")
        waiting = GaugeMetricFamily("bkbcs_mesoswatch_queue_total_num", "Records that wait for storage.", labels=labels)
        dropped = UnknownMetricFamily(
            "bkbcs_mesoswatch_queue_handler_discard_events", "None is ever dropped.", labels=labels
        )
        for cluster in (each.cluster.id for each in self._mesos):
            pending = self._pending[cluster]
            by_handler = {kind: pending[kind] for kind in (*SCHEDULER_KINDS, EXPORT_SERVICE)}
            for handler, count in sorted((by_handler | {"ccstore": pending.total()}).items()):
                waiting.add_metric((cluster, handler), count)
                dropped.add_metric((cluster, handler), 0)
        yield from (waiting, dropped)

    def _states(self) -> Iterator[Metric]:
        """Upstream gives these no labels, so each tells of the cluster that is worst off."""
        storages = [each.targets["storage"] for each in self._mesos]
        leads = all(each.source.leader and each.targets["storage"].has_turn for each in self._mesos)
        state = max(map(_cluster_state, self._mesos), key=lambda each: (each != _WELL, each))
        works = not any(each.down or each.plan_error for each in storages)
        yield GaugeMetricFamily("bkbcs_datawatch_mesos_role_state", "1 leader, 0 standby.", leads)
        yield GaugeMetricFamily("bkbcs_datawatch_mesos_cluster_state", "0 starting, 1 well, above 1 failing.", state)
        yield GaugeMetricFamily("bkbcs_datawatch_mesos_storage_state", "1 while storage works, else 0.", works)

    def _kubernetes_requests(self) -> Iterator[Metric]:
        requests: _Requests = defaultdict(dict)
        for cluster in (each.cluster.id for each in self._kubernetes):
            for name, amount in sorted(self._counts[cluster].items()):
                match name.split():
                    case ["request", kind, method, handler, status, part]:
                        requests[cluster, handler.replace("mesos_", "k8s_"), kind, method, status][part] = amount
        yield from _request_families("bkbcs_k8swatch_storage_request", _KUBERNETES_REQUEST_LABELS, requests)

    def _kubernetes_queues(self) -> Iterator[Metric]:
        prefix, labels = "bkbcs_k8swatch_queue_handler", ("cluster_id", "handler")
        waiting = GaugeMetricFamily(f"{prefix}_total_num", "Records or Events that wait for storage.", labels=labels)
        dropped = UnknownMetricFamily(f"{prefix}_discard_events", "Only Events are ever dropped.", labels=labels)
        for each in self._kubernetes:
            cluster = each.cluster.id
            for kind, count in self._waiting(each).items():
                waiting.add_metric((cluster, kind), count)
                dropped.add_metric((cluster, kind), self._counts[cluster].get(DROPPED, 0) if kind == EVENT else 0)
        yield from (waiting, dropped)

    def _kubernetes_watchers(self, state: ClusterState) -> Iterator[Metric]:
        """These have no label for the cluster, and the first reads every key."""
        objects = Counter(map(kind_of, self._views[state.cluster.id].known()))
        cached = GaugeMetricFamily("bcs_k8s_watch_cache_keys_num", "Objects in the ledger.", labels=["watcher"])
        waiting = GaugeMetricFamily("bcs_k8s_watch_queue_watcher_queue_num", "Changes that wait.", labels=["watcher"])
        for kind, count in self._waiting(state).items():
            cached.add_metric([kind], objects[kind])
            waiting.add_metric([kind], count)
        yield from (cached, waiting)

    def _waiting(self, state: ClusterState) -> dict[str, int]:
        cluster = state.cluster
        assert isinstance(cluster, KubernetesCluster)
        by_kind = {kind: self._pending[cluster.id][kind] for kind in sorted(cluster.kubernetes_kinds())}
        return by_kind | ({EVENT: state.targets["storage"].log.pending} if cluster.events else {})


def _request_families(prefix: str, labels: tuple[str, ...], requests: _Requests) -> Iterator[Metric]:
    totals = UnknownMetricFamily(f"{prefix}_total_num", "Requests to storage.", labels=labels)
    times = HistogramMetricFamily(f"{prefix}_latency_time", "Seconds per request.", labels=labels)
    bounds = [*(f"{bound:g}" for bound in BUCKETS), "+Inf"]
    for series, parts in requests.items():
        counts = list(accumulate(parts.get(str(index), 0) for index in range(len(bounds))))
        totals.add_metric(series, counts[-1])
        times.add_metric(series, list(zip(bounds, counts, strict=True)), parts.get("sum", 0))
    yield from (totals, times)


def _cluster_state(state: ClusterState) -> int:
    if not state.source.leader or state.source.error:
        return _NOT_RUNNING
    if state.targets["storage"].election_failed:
        return _REGISTRATION_FAILED
    return _WELL if state.source.coverage else _STARTING
