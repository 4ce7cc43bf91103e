"""A round over 200 autoscalers and 2,000 containers, a tenth of whose 50 agents hang. Exits 1 on a missed limit."""

import logging
import socket
import sys
import time
from contextlib import ExitStack

from bcs_sync.api import Setup
from bcs_sync.demo.scaled_application import ScaledApplications, autoscaler
from bcs_sync.ledger.lease import KeptLease
from bcs_sync.ledger.scaling import ScalingLedger
from bcs_sync.local.servers import free_port
from bcs_sync.net.server import Server
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.mesos.autoscaler.rounds import MesosScaler
from benchmarks.rig import CLUSTER, empty_cluster, report
from tests.support.servers import Redis

AUTOSCALERS, INSTANCES, AGENTS, ROUNDS = 200, 10, 50, 3
ROUND = "one round (s)"


def main():
    logging.disable(logging.WARNING)  # of each autoscaler whose agent hangs
    with empty_cluster() as (scheduler, zookeeper, folder), ExitStack() as stack:
        stack.callback((redis := Redis(folder / "redis").start()).stop)
        apps, port = ScaledApplications(scheduler, CLUSTER), free_port()
        apps.announce(stack.enter_context(Server(apps.driver)).server_port)
        agents = [f"127.0.0.{number + 1}" for number in range(AGENTS)]
        for number, agent in enumerate(agents):
            # A socket that listens and never accepts is an agent that hangs.
            stack.enter_context(
                Server(apps.cadvisor, port, agent) if number % 10 else socket.create_server((agent, port))
            )
        for number in range(AUTOSCALERS):
            apps.scale("shop", app := f"app{number}", INSTANCES, agent=agents[number % AGENTS])
            scheduler.save(f"crd/autoscaler/shop/{app}", autoscaler("shop", app, cpu=50, memory=50))
        table = {"cadvisor_port": port, "interval": 1}
        settings = Settings(redis=redis.url, clusters=[{"id": CLUSTER, "zookeeper": zookeeper}], autoscaler=table)
        scaler, runs = MesosScaler(Setup(settings.autoscaler, settings.clusters[0], ())), []
        for _ in range(ROUNDS):
            started = time.perf_counter()
            ledger = ScalingLedger(settings.redis_servers, CLUSTER)
            assert ledger.acquire(min_age=0)
            with KeptLease(ledger.renew):
                scaler.run(ledger)
            ledger.release("")
            seconds = time.perf_counter() - started
            runs.append({ROUND: seconds, "containers sampled": len(ledger.samples())})
    sys.exit(report(runs, {ROUND: 10}))


if __name__ == "__main__":
    main()
