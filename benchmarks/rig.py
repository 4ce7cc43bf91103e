"""What the benchmarks share: a ZooKeeper, a running `up`, and a table of results."""

import os
import statistics
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from console._supervisor import Supervisor, role_command
from sandbox._scheduler import Scheduler
from sandbox._servers import free_port, zookeeper_command


@contextmanager
def empty_cluster():
    """Gives a scheduler, ZooKeeper's address and a folder."""
    for variable in [name for name in os.environ if name.startswith("BCS_SYNC_")]:
        del os.environ[variable]
    with TemporaryDirectory() as folder, Supervisor() as supervisor:
        address = f"127.0.0.1:{(port := free_port())}"
        supervisor.start_server("ZooKeeper", zookeeper_command(Path(folder), port))
        with closing(Scheduler(address)) as scheduler:
            yield scheduler, address, Path(folder)


class Up:
    """`bcs-sync up` with default settings, for as long as it is entered."""

    def __init__(self, folder, zookeeper, storage):
        self.peak_memory = 0  # the summed RSS of `up` and all its children, Redis included
        self._config = folder / "bcs-sync.toml"
        self._config.write_text(
            f'[[clusters]]\nid = "BCS-MESOS-10001"\nzookeeper = "{zookeeper}"\n'
            f'[storage]\nurls = ["{storage.url}"]\n[flower]\nlisten = "127.0.0.1:{free_port()}"\n'
        )

    def __enter__(self):
        with (self._config.parent / "up.log").open("a") as log:
            self._process = subprocess.Popen(role_command("up", "--config", str(self._config)), stderr=log)
        threading.Thread(target=self._sample_memory, args=(self._process,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    def command(self, name):
        subprocess.run(role_command(name, "--config", str(self._config)), check=True, stdout=subprocess.DEVNULL)

    def cpu_seconds(self):
        return sum(sum(each.cpu_times()[:2]) for each in self._processes())

    def _processes(self):
        root = psutil.Process(self._process.pid)
        return [root, *root.children(recursive=True)]

    def _sample_memory(self, process):
        while process.poll() is None:
            with suppress(psutil.Error):
                self.peak_memory = max(self.peak_memory, sum(each.memory_info().rss for each in self._processes()))
            time.sleep(0.25)


def report(runs, limits):
    """Prints each figure of the runs. True when a median misses its limit."""
    width = max(map(len, runs[0])) + 2
    print(f"{f'{os.cpu_count()} cores, {len(runs)} runs':{width}}{'median':>8}{'worst':>8}{'limit':>8}")
    missed = False
    for name in runs[0]:
        values, limit = [run[name] for run in runs], limits.get(name)
        over = limit is not None and statistics.median(values) >= limit
        missed |= over
        shown = f"< {limit}" if limit else ""
        print(f"{name:{width}}{statistics.median(values):8.1f}{max(values):8.1f}{shown:>8}{'  MISSED' * over}")
    return missed
