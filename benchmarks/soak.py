"""Makes faults in a seeded order, often two at once. Fails when a record stays wrong or a live one is deleted."""

import argparse
import random
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.recovery import FAULT_SECONDS, PER_SECOND, large_world
from tests.faults.scenarios import SCENARIOS, SENTINEL


def rounds(scenarios, chance):
    """Every scenario comes up once before any repeats."""
    while True:
        for first in chance.sample(scenarios, len(scenarios)):
            others = [each for each in scenarios if first.part and each.part and each.part != first.part]
            yield [first, chance.choice(others)] if others and chance.random() < 0.7 else [first]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sentinel", action="store_true", help="run Redis under Sentinel")
    arguments = parser.parse_args()
    chance, faults, scenarios = random.Random(arguments.seed), 0, SCENARIOS
    if arguments.sentinel:
        scenarios = [SENTINEL, *(each for each in SCENARIOS if each.part not in ("redis", None))]
    with large_world(seed=arguments.seed, sentinel=arguments.sentinel) as world, ThreadPoolExecutor() as pool:
        began = time.monotonic()
        for chosen in rounds(scenarios, chance):
            if (elapsed := time.monotonic() - began) > arguments.minutes * 60:
                break
            world.changes_per_fault = chance.randint(1, FAULT_SECONDS) * PER_SECOND
            print(f"{elapsed:6.0f} s  {' + '.join(each.name for each in chosen)}", flush=True)
            faults += len(list(pool.map(lambda each: each.run(world), chosen)))
    counts = ", ".join(f"{count:,} {what}" for what, count in world.checker.counts.items())
    print(f"{faults} faults in {elapsed / 60:.1f} minutes: {counts}. No live record was deleted, and all are right.")


if __name__ == "__main__":
    main()
