"""What one taskgroup's change costs in a small and in a large namespace. Exits 1 when a limit is missed."""

import argparse
import statistics
import sys
import time

import orjson

from bcs_sync.demo import samples
from benchmarks.instant_storage import InstantStorage
from benchmarks.rig import Up, empty_cluster, report

INSTANCES = 50
APPLICATIONS = {"small": 1, "large": 100}  # by namespace; each has an exported service
CHANGES = 100
RATIO = "CPU per change, large over small"


def delay_name(namespace):
    return f"{APPLICATIONS[namespace] * INSTANCES:,} taskgroups: delay to the export service, median (ms)"


def measure(scheduler, zookeeper, folder, run):
    storage, figures, cpu = InstantStorage(), {}, {}
    with Up(folder, zookeeper, storage) as up:
        up.command("wait")
        for namespace, applications in APPLICATIONS.items():
            delays, cpu_before = [], up.cpu_seconds()
            for number in range(CHANGES):
                port = 1 + run * CHANGES + number
                group = samples.taskgroup(namespace, f"app{number % applications}", number % INSTANCES)
                group["Taskgroup"][0]["PortMappings"][0]["HostPort"] = port
                path = f"{scheduler.root}/application/{namespace}/{group['AppID']}/{group['ID']}"
                storage.expect(b'"targetPort":%d}' % (port), 1)
                started = time.perf_counter()
                scheduler.client.set(path, orjson.dumps(group))
                delays.append((storage.arrival() - started) * 1000)
                time.sleep(0.05)  # each change meets an idle fleet
            cpu[namespace] = (up.cpu_seconds() - cpu_before) / CHANGES * 1000
            figures[delay_name(namespace)] = statistics.median(delays)
            figures[f"{applications * INSTANCES:,} taskgroups: the fleet's CPU per change (ms)"] = cpu[namespace]
    return figures | {RATIO: cpu["large"] / cpu["small"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with empty_cluster() as (scheduler, zookeeper, folder):
        for namespace, applications in APPLICATIONS.items():
            for app in (f"app{number}" for number in range(applications)):
                scheduler.launch(namespace, app, INSTANCES)
                scheduler.save(f"service/{namespace}/{app}", samples.exported_service(namespace, app))
        runs = [measure(scheduler, zookeeper, folder, run) for run in range(arguments.runs)]
    sys.exit(report(runs, {RATIO: 1.5} | {delay_name(namespace): 100 for namespace in APPLICATIONS}))


if __name__ == "__main__":
    main()
