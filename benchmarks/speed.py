"""Times `bcs-sync up`, and optionally bcs-mesos-watch, on one ZooKeeper tree. Exits 1 when a limit is missed."""

import argparse
import itertools
import json
import statistics
import sys
import time
from pathlib import Path

from bcs_sync.demo import samples
from bcs_sync.local.servers import free_port
from benchmarks.instant_storage import InstantStorage
from benchmarks.plot import plot_ratios
from benchmarks.rig import CLUSTER, Program, Up, changes, empty_cluster, fill, median_delay, rest, time_changes

TASKGROUPS = 10_000
REWRITES = "Writes when idle, and at a restart"
# Our time over upstream's: at most, and the aim.
RATIOS = {
    "Process start until all is stored": (1.5, 0.8),
    "All 10,000 change at once": (1.25, 0.8),
    "2,000 change, storage answering after 500 ms": (1.0, 0.5),
    "1,000 change ten times, at 400 writes/s": (0.4, 0.3),
    "Delay of one taskgroup change": (4, 2),
    "Delay of one service change": (0.01, 0.002),
}
_markers = (f"marker {number};" for number in itertools.count())


def upstream(binary, folder, zookeeper, storage):
    keys = {"cluster": CLUSTER, "clusterinfo": f"{zookeeper}/blueking", "bcs_zookeeper": zookeeper}
    keys |= {"storage_address": storage.url, "metric_port": free_port(), "log_dir": str(folder)}
    (folder / "watch.json").write_text(json.dumps(keys))
    return Program(folder, [binary.absolute(), "-f", "watch.json"])


def at_once(scheduler, storage, numbers):
    marker = next(_markers)
    return time_changes(storage, changes(scheduler, numbers, marker), marker)


def ten_times(scheduler, storage):
    markers = [next(_markers) for _ in range(10)]
    waves = [changes(scheduler, range(1000), marker) for marker in markers]
    storage.expect(markers[-1].encode(), 1000)
    started = time.perf_counter()
    for number, transaction in enumerate(itertools.chain(*waves)):
        time.sleep(max(started + number * 0.05 - time.perf_counter(), 0))
        transaction.commit()
    return storage.arrival() - started


def service_change(scheduler, storage):
    service, marker = samples.companions("bench", "app0")["service"], next(_markers)
    service["metadata"]["labels"]["change"] = marker
    storage.expect(marker.encode(), 1)
    started = time.perf_counter()
    scheduler.client.set(f"{scheduler.root}/service/bench/app0", json.dumps(service).encode())
    return storage.arrival() - started


def measure(program, scheduler, storage, objects):
    storage.expect(b"", objects)
    started = time.perf_counter()
    with program:
        times = [storage.arrival() - started]
        for delay, rate, scenario in (
            (0, None, lambda: at_once(scheduler, storage, range(TASKGROUPS))),
            (0.5, None, lambda: at_once(scheduler, storage, range(2000))),
            (0, 400, lambda: ten_times(scheduler, storage)),
            (0, None, lambda: median_delay(lambda n: at_once(scheduler, storage, [n * 97]), 60, pause=0.03)),
        ):
            rest(program)
            storage.delay, storage.rate = delay, rate
            times.append(scenario())
        count, pause = (60, 0.03) if isinstance(program, Up) else (5, 2)
        times.append(median_delay(lambda _: service_change(scheduler, storage), count, pause=pause))
        figures = dict(zip(RATIOS, times, strict=True)) | {"Memory at the end (MB)": program.memory() / 1e6}
        writes = storage.writes
        if isinstance(program, Up):
            program.command("reconcile")
    if isinstance(program, Up):
        with program:
            program.command("wait")
        figures[REWRITES] = storage.writes - writes
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", type=Path, metavar="PATH", help="a bcs-mesos-watch 1.21.1 binary")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="an SVG of the ratios; needs --upstream")
    arguments = parser.parse_args()
    if arguments.upstream and "k8s" in arguments.upstream.name:
        parser.error(f"for bcs-k8s-watch, run `./scripts/benchmark kubernetes --upstream {arguments.upstream}`")
    ours, theirs = [], []
    with empty_cluster() as (scheduler, zookeeper, folder):
        objects = fill(scheduler, TASKGROUPS) + 1
        scheduler.save("service/bench/app0", samples.companions("bench", "app0")["service"])
        # Or upstream's two registrations race to make it, and the loser waits for 3 s.
        scheduler.client.ensure_path(f"/bcs/services/endpoints/mesosdatawatch/{CLUSTER}")
        for _ in range(arguments.runs):
            ours.append(measure(Up(folder, zookeeper, storage := InstantStorage()), scheduler, storage, objects))
            if arguments.upstream:
                program = upstream(arguments.upstream, folder, zookeeper, storage := InstantStorage())
                theirs.append(measure(program, scheduler, storage, objects))
    ratios = print_table(ours, theirs)
    if arguments.plot and ratios:
        arguments.plot.write_text(plot_ratios(ratios, RATIOS))
    sys.exit(any(run[REWRITES] for run in ours) or any(ratio > RATIOS[name][0] for name, ratio in ratios.items()))


def print_table(ours, theirs):
    ratios, title = {}, f"Medians of {len(ours)} runs, in seconds"
    print(f"{title:48}{'ours':>10}{'upstream':>10}{'ratio':>9}{'at most':>9}{'aim':>7}")
    for name in ours[0]:
        medians = [statistics.median(run[name] for run in runs) for runs in (ours, theirs) if runs and name in runs[0]]
        line = f"{name:48}" + "".join(f"{each:10.4g}" for each in medians)
        if theirs and name in RATIOS:
            ratio = ratios[name] = medians[0] / medians[1]
            line += f"{ratio:9.3g}{RATIOS[name][0]:9}{RATIOS[name][1]:7}{'  MISSED' if ratio > RATIOS[name][0] else ''}"
        print(line)
    return ratios


if __name__ == "__main__":
    main()
