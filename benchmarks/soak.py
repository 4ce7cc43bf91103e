"""Makes faults in a seeded order, often two at once. Fails when a record stays wrong or a live one is deleted."""

import argparse
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.kubernetes.soaked import joining
from benchmarks.recovery import FAULT_SECONDS, PER_SECOND, large_world
from tests.faults.scenarios import SCENARIOS, SENTINEL


def rounds(scenarios, chance):
    """Every scenario comes up once before any repeats."""
    while True:
        for first in chance.sample(scenarios, len(scenarios)):
            others = [each for each in scenarios if first.part and each.part and each.part != first.part]
            yield [first, chance.choice(others)] if others and chance.random() < 0.7 else [first]


def soak(world, clusters, scenarios, arguments):
    chance, faults, began = random.Random(arguments.seed), 0, time.monotonic()
    with ThreadPoolExecutor() as pool:
        for chosen in rounds(scenarios, chance):
            for cluster in clusters:
                cluster.recover()
            if (elapsed := time.monotonic() - began) > arguments.minutes * 60:
                break
            world.changes_per_fault = chance.randint(1, FAULT_SECONDS) * PER_SECOND
            print(f"{elapsed:6.0f} s  {' + '.join(each.name for each in chosen)}", flush=True)
            faults += len(list(pool.map(lambda each: each.run(world), chosen)))
    return faults, elapsed / 60


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sentinel", action="store_true", help="run Redis under Sentinel")
    parser.add_argument("--kubernetes", type=int, default=2, metavar="N", help="clusters beside the Mesos ones")
    arguments = parser.parse_args()
    scenarios = SCENARIOS
    if arguments.sentinel:
        scenarios = [SENTINEL, *(each for each in SCENARIOS if each.part not in ("redis", None))]
    # The world's last check reads every cluster, so the API servers outlast it.
    with ExitStack() as servers, large_world(seed=arguments.seed, sentinel=arguments.sentinel) as world:
        folder = Path(servers.enter_context(TemporaryDirectory()))
        ids = [f"BCS-K8S-{40001 + number}" for number in range(arguments.kubernetes)]
        clusters = [servers.enter_context(joining(world.fleet, each, folder / each)) for each in ids]
        scenarios = [*scenarios, *(scenario for each in clusters for scenario in each.scenarios())]
        faults, minutes = soak(world, clusters, scenarios, arguments)
        for cluster in clusters:
            cluster.final_check(world.fleet)
    print(f"{faults} faults in {minutes:.1f} minutes. No live record was deleted, and all are right.")
    for name, checker in {world.mesos.id: world.checker, **{each.id: each.checker for each in clusters}}.items():
        print(f"{name}: {', '.join(f'{count:,} {what}' for what, count in checker.counts.items())}")


if __name__ == "__main__":
    main()
