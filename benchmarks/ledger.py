"""Measures what `bcs-sync up` costs Redis: CPU for a change in a Mesos burst, and memory for a pod of 8 kB."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from redis import Redis

from bcs_sync.settings.redis_urls import URL_FILE
from benchmarks.instant_storage import InstantStorage
from benchmarks.kubernetes.cluster import ANY_POD, running_cluster
from benchmarks.kubernetes.programs import ours
from benchmarks.rig import Up, changes, clean_environment, empty_cluster, fill, report, rest, time_changes
from tests.support.waiting import eventually

CPU, MEMORY = "Redis's CPU for a change (µs)", "Redis's memory for a pod (bytes)"
LIMITS = {CPU: 25, MEMORY: 2500}


def redis_info(up):
    with Redis.from_url((up.folder / ".bcs-sync" / URL_FILE).read_text().strip()) as client:
        return client.info()


def cpu_for_a_change(taskgroups):
    """Of three bursts. It includes Celery's and the history's use of Redis."""
    with empty_cluster() as (scheduler, zookeeper, folder), InstantStorage() as storage:
        storage.expect(b"", fill(scheduler, taskgroups))
        with Up(folder, zookeeper, storage) as up:
            storage.arrival()
            for marker in ("first burst", "second burst", "third burst"):
                transactions = changes(scheduler, range(taskgroups), marker)
                rest(up)
                before = redis_info(up)
                time_changes(storage, transactions, marker)
                after = redis_info(up)
                yield sum(after[each] - before[each] for each in ("used_cpu_user", "used_cpu_sys")) / taskgroups * 1e6


def memory_for_a_pod(pods):
    """How much Redis grows by, once the pods have been created, changed and reconciled.

    Each is compressed by itself, so it does not matter that they are of one workload.
    """
    with (
        TemporaryDirectory() as folder,
        running_cluster(Path(folder) / "cluster") as cluster,
        InstantStorage() as storage,
        ours(Path(folder), [cluster.kubeconfig], storage) as up,
    ):
        eventually(lambda: (up.folder / ".bcs-sync" / URL_FILE).exists())
        up.command("wait")
        before = redis_info(up)["used_memory"]
        storage.expect(ANY_POD, pods)
        cluster.resize(pods)
        storage.arrival()
        cluster.time_all_changing(storage, pods)
        up.command("reconcile")
        rest(up)
        return (redis_info(up)["used_memory"] - before) / pods


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=10_000)
    objects = parser.parse_args().objects
    clean_environment()
    has_missed = report([{CPU: each} for each in cpu_for_a_change(objects)], LIMITS)
    sys.exit(report([{MEMORY: memory_for_a_pod(objects)}], LIMITS) or has_missed)


if __name__ == "__main__":
    main()
