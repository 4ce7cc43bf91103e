"""A million pods: 200 clusters of 5,000, all but one of which are the same API server under different ids."""

import sys
import time

from benchmarks.instant_storage import InstantStorage
from benchmarks.kubernetes.cluster import ANY_POD
from benchmarks.kubernetes.programs import cluster_id, ours
from benchmarks.kubernetes.scenarios import Figure
from benchmarks.rig import median_delay

_PODS, _INTERVAL_SECONDS = 5000, 3600
_IDLE_SECONDS, _SETTLING_SECONDS, _PROGRESS_SECONDS = 15, 60, 60
# Reconciling all would take minutes. The clusters are alike, so a few stand for the rest.
_RECONCILED_CLUSTERS = 5


class _SharingStorage(InstantStorage):
    """Equal bodies are kept once, so it can list a million records and hold ten thousand."""

    def __init__(self):
        super().__init__()
        self._distinct = {}

    def serve(self, method, path, body, answer):
        super().serve(method, path, self._distinct.setdefault(body, body), answer)


def _share_of_a_core(program, action):
    """Gives it with the seconds that the action took."""
    before, started = program.cpu_seconds(), time.perf_counter()
    action()
    seconds = time.perf_counter() - started
    return (program.cpu_seconds() - before) / seconds, seconds


def _arrival(up, storage):
    """It takes minutes, so it tells how far it is, and gives up once nothing moves."""
    while True:
        writes = storage.writes
        try:
            return storage.arrival(_PROGRESS_SECONDS)
        except TimeoutError as error:
            if storage.writes == writes or up.process.poll() is not None:
                raise
            print(f"{error}, with {up.memory() / 1e6:.0f} MB in use", file=sys.stderr)


def _settle(up):
    """Plans and the history trail the first sync. What is still left after a minute counts as idle work."""
    deadline = time.monotonic() + _SETTLING_SECONDS
    while time.monotonic() < deadline and _share_of_a_core(up, lambda: time.sleep(2))[0] > 0.25:
        pass


def million(bench):
    count = bench.scaled(200)
    for cluster in (bench.own, bench.shared):
        cluster.resize(_PODS)
    kubeconfigs = [bench.own.kubeconfig, *[bench.shared.kubeconfig] * (count - 1)]
    with _SharingStorage() as storage:
        storage.expect(ANY_POD, count * _PODS)
        options = {"usual_kinds": bench.usual_kinds, "samples_memory": True, "reconcile_interval": _INTERVAL_SECONDS}
        started = time.perf_counter()
        with ours(bench.folder, kubeconfigs, storage, **options) as up:
            yield Figure(f"{count * _PODS:,} pods in {count} clusters: first sync (s)", _arrival(up, storage) - started)
            yield Figure("  leases lost", up.log().count("starting over"), 0)
            _settle(up)
            yield Figure("  memory (MB)", up.memory() / 1e6, 6000)
            yield Figure("  of that, the watcher's (MB)", up.memory("bcs-sync watch") / 1e6)
            yield Figure("  of that, Redis's (MB)", up.memory("redis-server") / 1e6)
            delay = median_delay(lambda number: bench.own.time_one_change(storage, number), 60, pause=0.03)
            yield Figure("  delay of one change (ms)", 1000 * delay, 50)

            idle, _ = _share_of_a_core(up, lambda: time.sleep(_IDLE_SECONDS))
            yield Figure("  idle, between reconciliations (% of a core)", 100 * idle)
            # One by hand compares whole records, so it costs more than a routine one.
            some = [cluster_id(number) for number in range(min(count, _RECONCILED_CLUSTERS))]
            writes = storage.writes
            busy, seconds = _share_of_a_core(up, lambda: up.command("reconcile", "--cluster", ",".join(some)))
            each = (busy - idle) * seconds / len(some)
            yield Figure("  CPU for one cluster's reconciliation (s)", each)
            yield Figure("  its writes", storage.writes - writes, 0)
            yield Figure("  idle, with one an hour (% of a core)", 100 * (idle + each * count / _INTERVAL_SECONDS), 50)
            yield Figure("  peak memory (MB)", max(up.peak_memory, up.memory()) / 1e6, 6000)
