"""From an endpoint's change in ZooKeeper to CoreDNS's answer, among 1,000 names. Exits 1 when the limit is missed."""

import statistics
import sys
import time
from contextlib import ExitStack

from benchmarks.rig import CLUSTER, Up, empty_cluster, report
from tests.support.dns import CoreDns, endpoint
from tests.support.servers import Etcd

NAMES, PODS, CHANGES = 1000, 10, 100
DELAY = "delay to CoreDNS's answer, median (ms)"


def change(scheduler, coredns, number):
    name, new = f"web{number}", f"10.200.0.{number}"
    value = endpoint("shop", name, [new, *(f"10.0.0.{pod}" for pod in range(1, PODS))])
    started = time.perf_counter()
    scheduler.save(f"endpoint/shop/{name}", value)
    while new not in coredns.answers(f"{name}.shop.svc.{CLUSTER.rpartition('-')[2]}.bcs.com"):
        if time.perf_counter() - started > 30:
            raise TimeoutError(f"{name} is not answered")
    return (time.perf_counter() - started) * 1000


def main():
    with empty_cluster() as (scheduler, zookeeper, folder), ExitStack() as stack:
        stack.callback((etcd := Etcd(folder / "etcd").start()).stop)
        stack.callback((coredns := CoreDns(folder / "coredns", etcd).start()).stop)
        addresses = [f"10.0.0.{pod}" for pod in range(PODS)]
        scheduler.save_all({f"endpoint/shop/web{n}": endpoint("shop", f"web{n}", addresses) for n in range(NAMES)})
        with Up(folder, zookeeper, dns={"etcd": [etcd.url]}) as up:
            up.command("wait")
            delays = [time.sleep(0.05) or change(scheduler, coredns, number) for number in range(CHANGES)]
    figures = {DELAY: statistics.median(delays), "95th percentile (ms)": statistics.quantiles(delays, n=20)[-1]}
    sys.exit(report([figures], {DELAY: 100}))


if __name__ == "__main__":
    main()
