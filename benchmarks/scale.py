"""How the fleet grows: with objects, with clusters, with workers and with time. Exits 1 when a limit is missed."""

import argparse
import itertools
import sys
import time
from contextlib import ExitStack

from benchmarks.instant_storage import InstantStorage
from benchmarks.rig import Program, Up, empty_cluster, fill, median_delay, report, rest, role_command
from benchmarks.speed import at_once

TIME_RATIO, PER_OBJECT = "first sync, 100,000 over 10,000", "growth of peak memory (kB an object)"
GROWTH, FLOWERS_GROWTH = "growth of memory over the second half (%)", "of Flower's alone (%)"
LIMITS = {TIME_RATIO: 12, PER_OBJECT: 7, GROWTH: 3, FLOWERS_GROWTH: 3}


def first_sync(stack, folder, zookeeper, objects, **tables):
    (storage := InstantStorage()).expect(b"", objects)
    started = time.perf_counter()
    up = stack.enter_context(Up(folder, zookeeper, storage, samples_memory=True, **tables))
    return up, storage, storage.arrival() - started


def objects(_):
    figures, times, peaks, counts = {}, [], [], []
    for taskgroups in (10_000, 100_000):
        with empty_cluster() as (scheduler, zookeeper, folder), ExitStack() as stack:
            counts.append(fill(scheduler, taskgroups))
            up, _, seconds = first_sync(stack, folder, zookeeper, counts[-1])
            up.command("wait")
            started = time.perf_counter()
            up.command("reconcile")
            times.append(seconds)
            peaks.append(up.peak_memory)
            figures[f"{taskgroups:,}: first sync (s)"] = seconds
            figures[f"{taskgroups:,}: `reconcile` (s)"] = time.perf_counter() - started
            figures[f"{taskgroups:,}: peak memory (MB)"] = up.peak_memory / 1e6
    return figures | {
        TIME_RATIO: times[1] / times[0],
        PER_OBJECT: (peaks[1] - peaks[0]) / (counts[1] - counts[0]) / 1000,
    }


def clusters(_):
    with empty_cluster() as (scheduler, zookeeper, folder), ExitStack() as stack:
        tables, count = [], 0
        for number in range(50):
            scheduler.root = f"/cluster{number}"
            count += fill(scheduler, 200)
            tables.append({"id": f"BCS-MESOS-{10001 + number}", "zookeeper": zookeeper + scheduler.root})
        up, storage, seconds = first_sync(stack, folder, zookeeper, count, clusters=tables)
        up.command("wait")
        before = up.cpu_seconds()
        time.sleep(10)
        return {
            "50 clusters of 200: first sync (s)": seconds,
            "50 clusters: idle CPU (% of a core)": (up.cpu_seconds() - before) * 10,
            "50 clusters: delay of one change (ms)": 1000
            * median_delay(lambda n: at_once(scheduler, storage, [n]), 40, pause=0.03),
            "50 clusters: peak memory (MB)": up.peak_memory / 1e6,
        }


def workers(_):
    """With so many shards, a worker's threads are the limit, and the target's delay is all that they wait for."""
    figures = {}
    with empty_cluster() as (scheduler, zookeeper, folder), ExitStack() as stack:
        up, storage, _ = first_sync(stack, folder, zookeeper, fill(scheduler, 2000), concurrency=2, shards=64)
        storage.delay = 0.2
        for total, added in ((1, 0), (2, 1), (4, 2)):
            for _ in range(added):
                rest(stack.enter_context(Program(folder, role_command("worker", "--target", "storage"))))
            rest(up)
            figures[f"{total} workers, target answering after 200 ms (writes/s)"] = 2000 / at_once(
                scheduler, storage, range(2000)
            )
    return figures


def long_run(minutes):
    """Taskgroups change at about 200 a second, and a reconciliation runs every 20 s."""
    with empty_cluster() as (scheduler, zookeeper, folder), ExitStack() as stack:
        up, storage, _ = first_sync(stack, folder, zookeeper, fill(scheduler, 2000), reconcile_interval=20)
        readings, numbers = [], itertools.cycle(range(2000))
        for _ in range(4):
            until = time.monotonic() + minutes * 15
            while time.monotonic() < until:
                at_once(scheduler, storage, list(itertools.islice(numbers, 10)))
                time.sleep(0.03)
            readings.append((up.memory() / 1e6, up.memory("flower") / 1e6))
    figures = {f"memory after {minutes * (n + 1) / 4:g} min (MB)": total for n, (total, _) in enumerate(readings)}
    figures |= {f"Flower's after {minutes * (n + 1) / 4:g} min (MB)": flower for n, (_, flower) in enumerate(readings)}
    total, flower = ((last / middle - 1) * 100 for middle, last in zip(readings[1], readings[3], strict=True))
    return figures | {"writes": storage.writes, GROWTH: total, FLOWERS_GROWTH: flower}


def main():
    parts = {part.__name__: part for part in (objects, clusters, workers, long_run)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--minutes", type=float, default=10, help="of the long run")
    arguments = parser.parse_args()
    chosen = [part for name, part in parts.items() if arguments.only in (None, name)]
    sys.exit(sum(report([part(arguments.minutes)], LIMITS) for part in chosen) > 0)


if __name__ == "__main__":
    main()
