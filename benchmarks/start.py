"""What it costs to start `up` and `status`, with a small cluster. Exits 1 when a limit is missed."""

import argparse
import resource
import shutil
import subprocess
import sys
import time

from benchmarks.instant_storage import InstantStorage
from benchmarks.rig import INSTANCES, Up, empty_cluster, fill, report, role_command

# `import pydantic` alone loads next to nothing of it. Its first model does.
BARE_IMPORTS = "import pydantic, redis, typer"
IMPORTS = f"{BARE_IMPORTS}\nclass Model(pydantic.BaseModel): field: int"
FIRST_WRITE, MEMORY = "`up`: process start until the first write (ms)", "`up`: memory (MB)"
STATUS = "`status`: CPU over that of importing pydantic, redis and typer (%)"
LIMITS = {FIRST_WRITE: 1000, MEMORY: 210, STATUS: 150}


def cpu_seconds(command, folder):
    """The least of three, since a busy machine only adds to it."""
    times = []
    for _ in range(3):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(times)


def measure(folder, zookeeper):
    shutil.rmtree(folder / ".bcs-sync", ignore_errors=True)
    with InstantStorage() as storage:
        up = Up(folder, zookeeper, storage)
        storage.expect(b"", 1)
        started = time.perf_counter()
        with up:
            first_write = storage.arrival() - started
            up.command("wait")
            status = cpu_seconds(role_command("status"), folder)
            full, bare = (cpu_seconds([sys.executable, "-c", each], folder) for each in (IMPORTS, BARE_IMPORTS))
            return {
                FIRST_WRITE: first_write * 1000,
                MEMORY: up.memory() / 1e6,
                "`status`: CPU (ms)": status * 1000,
                STATUS: 100 * status / full,
                "  The same, if pydantic makes no model (%)": 100 * status / bare,
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with empty_cluster() as (scheduler, zookeeper, folder):
        fill(scheduler, INSTANCES)
        sys.exit(report([measure(folder, zookeeper) for _ in range(arguments.runs)], LIMITS))


if __name__ == "__main__":
    main()
