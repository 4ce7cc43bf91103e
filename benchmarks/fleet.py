"""Runs `bcs-sync up` with default settings on a large cluster. Exits 1 when a limit is missed."""

import argparse
import statistics
import sys
import time

import orjson

from benchmarks.instant_storage import InstantStorage
from benchmarks.rig import Up, empty_cluster, report
from sandbox import _samples

INSTANCES = 50
SINGLE_CHANGES = 100
FIRST_SYNC, DELAY, MEMORY = "first sync (s)", "delay of one change, median (ms)", "peak memory of the fleet (MB)"
REWRITES = "writes by a reconciliation and a restart"
LIMITS = {FIRST_SYNC: 20, DELAY: 50, MEMORY: 700, REWRITES: 1}


def measure(scheduler, zookeeper, apps, folder, run):
    storage, figures = InstantStorage(), {}
    up = Up(folder, zookeeper, storage)
    started = time.perf_counter()
    with up:
        figures[FIRST_SYNC] = storage.wait_for_writes(len(apps) * (INSTANCES + 1)) - started
        up.command("wait")
        delays = []
        for number in range(SINGLE_CHANGES):
            group = _samples.taskgroup("bench", apps[number % len(apps)], number % INSTANCES)
            path = f"{scheduler.root}/application/bench/{group['AppID']}/{group['ID']}"
            content = orjson.dumps(group | {"Message": f"change {run}.{number}"})
            expected, started = storage.writes + 1, time.perf_counter()
            scheduler.client.set(path, content)
            delays.append((storage.wait_for_writes(expected) - started) * 1000)
            time.sleep(0.05)  # each change meets an idle fleet
        figures[DELAY] = statistics.median(delays)
        figures["delay of one change, 95th percentile (ms)"] = statistics.quantiles(delays, n=20)[-1]
        writes, started = storage.writes, time.perf_counter()
        up.command("reconcile")
        figures["`bcs-sync reconcile` (s)"] = time.perf_counter() - started
        up.command("wait")
    with up:
        up.command("wait")
    return figures | {MEMORY: up.peak_memory / 1e6, REWRITES: storage.writes - writes}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--taskgroups", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    apps = [f"app{number}" for number in range(max(arguments.taskgroups // INSTANCES, 1))]
    with empty_cluster() as (scheduler, zookeeper, folder):
        for app in apps:
            scheduler.launch("bench", app, INSTANCES)
        runs = [measure(scheduler, zookeeper, apps, folder, run) for run in range(arguments.runs)]
    print(f"{len(apps) * INSTANCES:,} taskgroups")
    sys.exit(report(runs, LIMITS))


if __name__ == "__main__":
    main()
