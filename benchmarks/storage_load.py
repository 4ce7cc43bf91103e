"""What the fleet asks of storage: a routine reconciliation's bytes, and the writes that a slow storage gets."""

import argparse
import sys
from contextlib import ExitStack

from benchmarks.instant_storage import InstantStorage
from benchmarks.rig import Program, Up, changes, empty_cluster, fill, report, rest, role_command, time_changes
from benchmarks.routine import routine_round

FIRST, BURST = (f"a routine round after {each}: bytes (% of all)" for each in ("the first sync", "a burst"))
ONE, MANY = (f"writes for 100 records at 35 a second, {each}" for each in ("one cluster", "10 clusters, 3 workers"))
LIMITS = {FIRST: 10, BURST: 10, ONE: 102, MANY: 102}


def reading(count):
    with empty_cluster() as (scheduler, zookeeper, folder), InstantStorage() as storage:
        storage.expect(b"", fill(scheduler, count))

        def bytes_of(action):
            up.command("wait")
            before = storage.bytes_read
            action()
            return storage.bytes_read - before

        with Up(folder, zookeeper, storage, reconcile_interval=86_400) as up:
            storage.arrival()
            first = bytes_of(lambda: routine_round(up))
            time_changes(storage, changes(scheduler, range(count), "burst"), "burst")
            burst = bytes_of(lambda: routine_round(up))
            whole = bytes_of(lambda: up.command("reconcile"))
    return {FIRST: 100 * first / whole, BURST: 100 * burst / whole}


def writes_per_hundred(count, *, clusters, workers):
    with empty_cluster() as (scheduler, zookeeper, folder), InstantStorage() as storage, ExitStack() as stack:
        tables, transactions, each = [], [], count // clusters
        for number in range(clusters):
            scheduler.root = f"/cluster{number}"
            fill(scheduler, each)
            transactions += changes(scheduler, range(each), "changed")
            tables.append({"id": f"BCS-MESOS-{10001 + number}", "zookeeper": zookeeper + scheduler.root})
        up = stack.enter_context(Up(folder, zookeeper, storage, clusters=tables))
        up.command("wait")
        for _ in range(workers - 1):
            rest(stack.enter_context(Program(folder, role_command("worker", "--target", "storage"))))
        storage.rate, before = 35, storage.writes
        time_changes(storage, transactions, "changed")
        up.command("wait")
        return 100 * (storage.writes - before) / (each * clusters)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--taskgroups", type=int, default=2000)
    count = parser.parse_args().taskgroups
    figures = reading(count)
    figures[ONE] = writes_per_hundred(count, clusters=1, workers=1)
    figures[MANY] = writes_per_hundred(count, clusters=10, workers=3)
    sys.exit(report([figures], LIMITS))


if __name__ == "__main__":
    main()
