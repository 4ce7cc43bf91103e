"""Measures recovery from each fault, on 1,000 changing taskgroups. Exits 1 when a limit is missed."""

import argparse
import sys
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rig import report
from tests.faults.scenarios import ON_REDIS_CLUSTER, SCENARIOS, SENTINEL
from tests.faults.servers import RedisCluster
from tests.faults.world import World

PER_SECOND = 50
FAULT_SECONDS, CALM_SECONDS = 20, 3
FLUSH_REWRITES = "records rewritten after the flush"


@contextmanager
def large_world(**options):
    """After a failure, the end of the fleet's log goes to stderr."""
    with TemporaryDirectory() as folder:
        world = World(
            Path(folder),
            taskgroups=1000,
            per_second=PER_SECOND,
            changes_per_fault=FAULT_SECONDS * PER_SECOND,
            changes_to_confirm=CALM_SECONDS * PER_SECOND,
            **options,
        )
        try:
            yield world
            world.final_check()
        except BaseException:
            print(world.fleet.log()[-20_000:], file=sys.stderr)
            raise
        finally:
            with redirect_stdout(None):
                world.close()


def measure(scenarios, **options):
    figures = {}
    if scenarios:
        with large_world(**options) as world:
            for scenario in scenarios:
                rewrites = world.checker.counts["rewrites"]
                figures[scenario.name] = scenario.run(world)
                print(f"{scenario.name}: {figures[scenario.name]:.1f} s", file=sys.stderr, flush=True)
                if scenario.name == "Redis is flushed":
                    figures[FLUSH_REWRITES] = world.checker.counts["rewrites"] - rewrites
    return figures


def measure_on_redis_cluster(scenarios, node_timeout, **options):
    if not scenarios:
        return {}
    with TemporaryDirectory() as folder:
        ledger = RedisCluster(Path(folder), node_timeout)
        try:
            return measure(scenarios, ledger=ledger.start(), **options)
        finally:
            ledger.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--only", default="", help="a part of a fault's name")
    parser.add_argument("--node-timeout", type=int, default=5, help="of Redis Cluster, in seconds; Redis's own is 15")
    arguments = parser.parse_args()

    def chosen(scenarios):
        return [each for each in scenarios if arguments.only.lower() in each.name.lower()]

    if not chosen([*SCENARIOS, SENTINEL, *ON_REDIS_CLUSTER]):
        parser.error(f"no fault has {arguments.only!r} in its name")
    runs = [
        measure(chosen(SCENARIOS), seed=run)
        | measure(chosen([SENTINEL]), sentinel=True, seed=run)
        | measure_on_redis_cluster(chosen(ON_REDIS_CLUSTER), arguments.node_timeout, seed=run)
        for run in range(arguments.runs)
    ]
    sys.exit(
        report(
            runs, {each.name: each.limit for each in (*SCENARIOS, SENTINEL, *ON_REDIS_CLUSTER)} | {FLUSH_REWRITES: 1}
        )
    )


if __name__ == "__main__":
    main()
