"""The fleet's own metrics, by Prometheus's naming rules. `deploy/` has alerts and a dashboard for them."""

from collections import Counter
from collections.abc import Callable, Iterator
from math import inf

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from bcs_sync.ledger import log
from bcs_sync.ledger.pacing import read_delays
from bcs_sync.ledger.reading import Counters, SourceState, TargetState
from bcs_sync.report import health, recording
from bcs_sync.report.notes import credential_notes
from bcs_sync.report.observe import Observation

_OF_SOURCE: dict[str, tuple[str, Callable[[SourceState], float]]] = {
    "objects": ("Objects in the ledger.", lambda source: source.objects),
    "source_up": (
        "1 while a watcher follows every kind of the source.",
        lambda source: bool(source.coverage and not source.coverage.incomplete),
    ),
}
_OF_TARGET: dict[str, tuple[str, Callable[[TargetState], float]]] = {
    "lag_seconds": ("How long the oldest pending change has waited.", lambda target: target.lag),
    "pending_changes": ("Changes that wait to be written.", lambda target: target.pending),
    "pending_events": ("Events that wait to be sent.", lambda target: target.log.pending),
    "failed_objects": ("Objects that the target refuses, or that cannot be read.", lambda target: target.failed),
    "held_deletions": ("Deletions that wait for approval.", lambda target: sum(target.held.values())),
    "records": ("Records that the target is known to hold.", lambda target: target.records),
    "paused": ("1 while an operator has paused writing.", lambda target: target.paused_at is not None),
    "standing_by": ("1 while it is not this fleet's turn to write.", lambda target: not target.has_turn),
    "target_up": ("1 unless reading the target fails.", lambda target: not (target.down or target.plan_error)),
}
_PAIR = ("cluster", "target")
_OUTCOMES = ("written", "deleted", "failed")


def fleet_metrics(seen: Observation | None, counters: Counters) -> Iterator[Metric]:
    """`seen` is None when Redis cannot be read."""
    yield GaugeMetricFamily("bcs_sync_redis_up", "1 while Redis answers.", seen is not None)
    yield GaugeMetricFamily("bcs_sync_healthy", "1 while status is healthy.", bool(seen and not health.problems(seen)))
    if seen:
        yield from _processes(seen)
        yield from _database(seen)
        ending = len(credential_notes(seen))
        yield GaugeMetricFamily("bcs_sync_expiring_credentials", "Certificates and tokens that end in 14 days.", ending)
        yield from _states(seen)
        yield from _freshness(seen)
        yield from _work_done(seen, counters)
        yield from _scaling(seen)


def _processes(seen: Observation) -> Iterator[Metric]:
    running = GaugeMetricFamily("bcs_sync_processes", "Processes that are alive.", labels=["role"])
    counts = Counter(process.role for process in seen.processes)
    for role in ("watcher", "worker", "beat"):
        running.add_metric([role], counts[role])
    unserved = GaugeMetricFamily("bcs_sync_unserved_queues", "Queues that no worker consumes.", labels=["pool"])
    for pool, queues in health.unserved_queues(seen).items():
        unserved.add_metric([pool], len(queues))
    yield from (running, unserved)


def _database(seen: Observation) -> Iterator[Metric]:
    is_up, lag = not seen.recorder.error, max(recording.lags(seen).values(), default=0)
    yield GaugeMetricFamily("bcs_sync_database_up", "1 unless writing to the database fails.", is_up)
    yield GaugeMetricFamily("bcs_sync_history_lag_seconds", "How long the oldest unrecorded change has waited.", lag)


def _states(seen: Observation) -> Iterator[Metric]:
    for name, (meaning, of_source) in _OF_SOURCE.items():
        family = GaugeMetricFamily(f"bcs_sync_{name}", meaning, labels=["cluster"])
        for each in seen.clusters:
            family.add_metric([each.cluster.id], of_source(each.source))
        yield family
    for name, (meaning, of_target) in _OF_TARGET.items():
        family = GaugeMetricFamily(f"bcs_sync_{name}", meaning, labels=_PAIR)
        for each in seen.clusters:
            for target, state in each.targets.items():
                family.add_metric((each.cluster.id, target), of_target(state))
        yield family


def _freshness(seen: Observation) -> Iterator[Metric]:
    written = [each for each in seen.clusters if not each.cluster.dry_run]
    staleness = GaugeMetricFamily(
        "bcs_sync_staleness_seconds", "The target is known to hold all that the source held so long ago.", labels=_PAIR
    )
    for each in written:
        for target, state in each.targets.items():
            staleness.add_metric((each.cluster.id, target), inf if state.staleness is None else state.staleness)
    delay = HistogramMetricFamily(
        "bcs_sync_delay_seconds", "From a change reaching the watcher to its confirmation.", labels=["target"]
    )
    for target in sorted({target for each in written for target in each.targets}):
        counts, seconds = read_delays(seen.scope.redis_servers, target)
        delay.add_metric([target], [(floatToGoString(bound), count) for bound, count in counts.items()], seconds)  # type: ignore[no-untyped-call]
    yield from (staleness, delay)


def _work_done(seen: Observation, counters: Counters) -> Iterator[Metric]:
    installation = seen.scope.installation
    writes = CounterMetricFamily("bcs_sync_writes", "Records sent to the target.", labels=(*_PAIR, "outcome"))
    drift = CounterMetricFamily("bcs_sync_drift", "Records that had drifted, and were repaired.", labels=_PAIR)
    events = CounterMetricFamily("bcs_sync_events", "Events sent or dropped.", labels=(*_PAIR, "outcome"))
    keys = CounterMetricFamily("bcs_sync_dns_keys", "Keys changed in etcd.", labels=("cluster", "operation"))
    reconciled = GaugeMetricFamily(
        "bcs_sync_last_successful_reconciliation_timestamp_seconds", "0 before the first.", labels=_PAIR
    )
    for each in seen.clusters:
        for target, state in each.targets.items():
            counts = counters[each.cluster.id, target]
            for outcome in _OUTCOMES:
                writes.add_metric((each.cluster.id, target, outcome), counts.get(outcome, 0))
            drift.add_metric((each.cluster.id, target), counts.get("drifted", 0))
            takes_log = installation.target_spec(target).takes_log(each.cluster)
            for outcome, name in (("sent", log.SENT), ("dropped", log.DROPPED)) if takes_log else ():
                events.add_metric((each.cluster.id, target, outcome), counts.get(name, 0))
            for operation in ("put", "delete") if target == "dns" else ():
                keys.add_metric((each.cluster.id, operation), counts.get(f"keys {operation}", 0))
            reconciled.add_metric((each.cluster.id, target), (state.planned_at or 0) / 1000)
    yield from (writes, drift, events, keys, reconciled)
    yield GaugeMetricFamily("bcs_sync_reconcile_interval_seconds", "The setting.", installation.reconcile_interval)


def _scaling(seen: Observation) -> Iterator[Metric]:
    autoscalers = GaugeMetricFamily("bcs_sync_autoscalers", "Autoscalers, by their state.", labels=("cluster", "state"))
    for cluster, state in seen.scaling.items():
        failing = sum(bool(each.problem) for each in state.memories.values())
        autoscalers.add_metric((cluster, "failing"), failing)
        autoscalers.add_metric((cluster, "working"), len(state.memories) - failing)
    yield autoscalers
