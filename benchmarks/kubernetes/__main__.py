"""Times `bcs-sync up`, and optionally bcs-k8s-watch, on real API servers. Exits 1 when an aim is missed."""

import argparse
import os
import statistics
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.kubernetes import scenarios
from benchmarks.kubernetes.cluster import running_cluster
from benchmarks.kubernetes.cmdb import cmdb
from benchmarks.kubernetes.floor import floor
from benchmarks.kubernetes.million import million
from benchmarks.kubernetes.recovery import recovery
from benchmarks.rig import clean_environment

# By rising size of the clusters, which they share.
SCENARIOS = {
    each.__name__: each
    for each in (
        scenarios.many,
        scenarios.many_over_http1,
        scenarios.idle,
        scenarios.config_maps,
        recovery,
        cmdb,
        million,
        floor,
        scenarios.changes,
        scenarios.large,
    )
}
_ROW = "{:58}{:>9}{:>10}{:>7}{:>15}  {}"


def median_of(runs):
    upstream = None if runs[0].upstream is None else statistics.median(each.upstream for each in runs)
    return runs[0]._replace(ours=statistics.median(each.ours for each in runs), upstream=upstream)


def medians(scenario, bench, runs):
    """A long scenario yields its figures one by one, and those of the last run are shown as they come."""
    earlier = [list(scenario(bench)) for _ in range(runs - 1)]
    return map(median_of, zip(*earlier, scenario(bench), strict=True))


def show(figure):
    """True when it misses its aim."""
    upstream = ratio = aim = ""
    missed = figure.at_most is not None and figure.ours > figure.at_most
    if figure.at_most is not None:
        aim = f"{figure.at_most:g}"
    if figure.at_most_times_upstream:
        aim = f"{figure.at_most_times_upstream:g} x upstream"
    if figure.upstream is not None:
        upstream, ratio = f"{figure.upstream:.4g}", f"{figure.ours / figure.upstream:.2f}"
        missed = figure.ours / figure.upstream > (figure.at_most_times_upstream or float("inf"))
    print(_ROW.format(figure.name, f"{figure.ours:.4g}", upstream, ratio, aim, "MISSED" if missed else ""), flush=True)
    return missed


def main():
    parser = argparse.ArgumentParser(prog="benchmark kubernetes", description=__doc__)
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument("--usual-kinds", action="store_true", help="in place of the twelve that upstream is given")
    kinds.add_argument("--upstream", type=Path, metavar="PATH", help="a bcs-k8s-watch 1.30.4 binary")
    parser.add_argument("--only", choices=SCENARIOS, nargs="+", default=SCENARIOS)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="of all sizes, for a quick look; the aims are for 1")
    arguments = parser.parse_args()
    if arguments.upstream and not (arguments.upstream.is_file() and os.access(arguments.upstream, os.X_OK)):
        parser.error(f"--upstream: {arguments.upstream} is not a program")
    clean_environment()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        own, shared = (stack.enter_context(running_cluster(folder / name)) for name in ("own", "shared"))
        bench = scenarios.Bench(folder, own, shared, arguments.upstream, arguments.scale, arguments.usual_kinds)
        title = f"{os.cpu_count()} cores, pods of {own.pod_bytes / 1000:.1f} kB, medians of {arguments.runs} run(s)"
        print(_ROW.format(title, "ours", "upstream", "ratio", "at most", ""), flush=True)
        missed = [
            show(figure)
            for name, scenario in SCENARIOS.items()
            if name in arguments.only
            for figure in medians(scenario, bench, arguments.runs)
        ]
    sys.exit(any(missed))


if __name__ == "__main__":
    main()
