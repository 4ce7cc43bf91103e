"""Runs `bcs-sync up` with default settings on a large cluster. Exits 1 when a limit is missed."""

import argparse
import os
import statistics
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson
import psutil

from benchmarks.instant_storage import InstantStorage
from console._supervisor import Supervisor, role_command
from sandbox import _samples
from sandbox._scheduler import Scheduler
from sandbox._servers import free_port, zookeeper_command

INSTANCES = 50
SINGLE_CHANGES = 100
FIRST_SYNC, DELAY, MEMORY = "first sync (s)", "delay of one change, median (ms)", "peak memory of the fleet (MB)"
REWRITES = "writes by a reconciliation and a restart"
LIMITS = {FIRST_SYNC: 20, DELAY: 50, MEMORY: 700, REWRITES: 1}


@contextmanager
def fleet(config, memory):
    """Appends to `memory` the summed RSS of `up` and all its children, Redis included."""
    with (config.parent / "up.log").open("a") as log:
        up = subprocess.Popen(role_command("up", "--config", str(config)), stderr=log)

    def sample():
        while up.poll() is None:
            with suppress(psutil.Error):
                root = psutil.Process(up.pid)
                memory.append(sum(each.memory_info().rss for each in [root, *root.children(recursive=True)]))
            time.sleep(0.25)

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield
    finally:
        up.terminate()
        up.wait()


def measure(scheduler, zookeeper, apps, folder, run):
    storage, memory, figures = InstantStorage(), [], {}
    config = folder / "bcs-sync.toml"
    config.write_text(
        f'[[clusters]]\nid = "BCS-MESOS-10001"\nzookeeper = "{zookeeper}"\n'
        f'[storage]\nurls = ["{storage.url}"]\n[flower]\nlisten = "127.0.0.1:{free_port()}"\n'
    )

    def command(name):
        subprocess.run(role_command(name, "--config", str(config)), check=True, stdout=subprocess.DEVNULL)

    started = time.perf_counter()
    with fleet(config, memory):
        figures[FIRST_SYNC] = storage.wait_for_writes(len(apps) * (INSTANCES + 1)) - started
        command("wait")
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
        command("reconcile")
        figures["`bcs-sync reconcile` (s)"] = time.perf_counter() - started
        command("wait")
    with fleet(config, memory):
        command("wait")
    return figures | {MEMORY: max(memory) / 1e6, REWRITES: storage.writes - writes}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--taskgroups", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    for variable in [name for name in os.environ if name.startswith("BCS_SYNC_")]:
        del os.environ[variable]
    apps = [f"app{number}" for number in range(max(arguments.taskgroups // INSTANCES, 1))]
    with TemporaryDirectory() as folder, Supervisor() as supervisor:
        port = free_port()
        supervisor.start_server("ZooKeeper", zookeeper_command(Path(folder), port))
        with closing(Scheduler(f"127.0.0.1:{port}")) as scheduler:
            for app in apps:
                scheduler.launch("bench", app, INSTANCES)
            runs = [measure(scheduler, f"127.0.0.1:{port}", apps, Path(folder), run) for run in range(arguments.runs)]
    print(f"{len(apps) * INSTANCES:,} taskgroups, {os.cpu_count()} cores, {len(runs)} runs")
    print(f"{'':44}{'median':>8}{'worst':>8}{'limit':>8}")
    missed = False
    for name in runs[0]:
        values, limit = [run[name] for run in runs], LIMITS.get(name)
        over = limit is not None and statistics.median(values) >= limit
        missed |= over
        shown = f"< {limit}" if limit else ""
        print(f"{name:44}{statistics.median(values):8.1f}{max(values):8.1f}{shown:>8}{'  MISSED' * over}")
    sys.exit(missed)


if __name__ == "__main__":
    main()
