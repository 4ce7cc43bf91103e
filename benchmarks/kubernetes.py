"""10,000 pods from a real API server into an empty CMDB stand-in, then 5,000 heartbeats. Exits 1 on a missed limit."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rig import Up, report
from tests.support import kubernetes as k8s
from tests.support.servers import Etcd
from tests.support.targets import FakeKubeCmdb, FakeStorage
from tests.support.waiting import eventually

PODS, DEPLOYMENTS, NODES, HEARTBEATS = 10_000, 200, 100, 5000
FIRST_SYNC, CREATES, WRITES = (
    "process start until all pods are in CMDB (s)",
    "create calls",
    "writes for the heartbeats",
)


def fill(api, cmdb, pool):
    nodes = [k8s.node(f"node-{number}", f"192.0.2.{number + 1}") for number in range(NODES)]
    for number in range(NODES):
        cmdb.add_host(f"192.0.2.{number + 1}")
    namespace = api.namespace()
    deployments = [k8s.workload("Deployment", namespace, f"app{number}") for number in range(DEPLOYMENTS)]
    sets = [
        k8s.workload("ReplicaSet", namespace, f"set{number}", owner=each) for number, each in enumerate(deployments)
    ]
    pods = (k8s.pod(namespace, f"pod-{n}", f"node-{n % NODES}", owner=sets[n % DEPLOYMENTS]) for n in range(PODS))
    for _ in pool.map(api.create, [*nodes, *deployments, *sets, *pods]):
        pass
    return nodes


def main():
    with ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        stack.callback((etcd := Etcd(folder / "etcd").start()).stop)
        stack.callback((api := k8s.ApiServer(folder / "api", etcd).start()).stop)
        cmdb, storage = FakeKubeCmdb(), FakeStorage()
        nodes = fill(api, cmdb, pool)
        cluster = {
            "id": "BCS-K8S-40001",
            "source": "kubernetes",
            "kubeconfig": api.kubeconfig(folder / "k.yaml"),
            "biz_id": 3,
        }
        started = time.perf_counter()
        with Up(folder, storage=storage, clusters=[cluster], cmdb={"url": cmdb.url, "api": "kube"}) as up:
            eventually(lambda: len(cmdb.application.tables["pod"]) == PODS, 600)
            figures = {FIRST_SYNC: time.perf_counter() - started}
            figures[CREATES] = sum("/create" in each.path for each in cmdb.writes())
            up.command("wait")
            before = len(cmdb.writes() + storage.writes(cluster["id"]))
            list(pool.map(lambda n: api.patch(nodes[n % NODES], k8s.heartbeat(n), "/status"), range(HEARTBEATS)))
            up.command("wait")
            figures[WRITES] = len(cmdb.writes() + storage.writes(cluster["id"])) - before
    sys.exit(report([figures], {FIRST_SYNC: 60, CREATES: 201, WRITES: 1}))


if __name__ == "__main__":
    main()
