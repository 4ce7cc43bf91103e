"""10,000 pods from an API server of their own into an empty CMDB stand-in, then 5,000 heartbeats."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.kubernetes.scenarios import Figure
from benchmarks.rig import Up
from tests.support import kubernetes as k8s
from tests.support.servers import Etcd
from tests.support.targets import FakeKubeCmdb, FakeStorage
from tests.support.waiting import eventually

DEPLOYMENTS, NODES = 200, 100


def _fill(api, cmdb, pool, count):
    nodes = [k8s.node(f"node-{number}", f"192.0.2.{number + 1}") for number in range(NODES)]
    for number in range(NODES):
        cmdb.add_host(f"192.0.2.{number + 1}")
    namespace = api.namespace()
    deployments = [k8s.workload("Deployment", namespace, f"app{number}") for number in range(DEPLOYMENTS)]
    sets = [
        k8s.workload("ReplicaSet", namespace, f"set{number}", owner=each) for number, each in enumerate(deployments)
    ]
    pods = (k8s.pod(namespace, f"pod-{n}", f"node-{n % NODES}", owner=sets[n % DEPLOYMENTS]) for n in range(count))
    for _ in pool.map(api.create, [*nodes, *deployments, *sets, *pods]):
        pass
    return nodes


def cmdb(bench):
    pods, heartbeats = bench.scaled(10_000), bench.scaled(5000)
    with ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        stack.callback((etcd := Etcd(folder / "etcd").start()).stop)
        stack.callback((api := k8s.ApiServer(folder / "api", etcd).start()).stop)
        cmdb, storage = FakeKubeCmdb(), FakeStorage()
        nodes = _fill(api, cmdb, pool, pods)
        stack.callback(cmdb.stop)
        stack.callback(storage.stop)
        cluster = {
            "id": "BCS-K8S-40001",
            "source": "kubernetes",
            "kubeconfig": api.kubeconfig(folder / "k.yaml"),
            "biz_id": 3,
        }
        started = time.perf_counter()
        with Up(folder, storage=storage, clusters=[cluster], cmdb={"url": cmdb.url, "api": "kube"}) as up:
            eventually(lambda: len(cmdb.application.tables["pod"]) == pods, 600)
            seconds = time.perf_counter() - started
            creates = sum("/create" in each.path for each in cmdb.writes())
            up.command("wait")
            before = len(cmdb.writes() + storage.writes(cluster["id"]))
            list(pool.map(lambda n: api.patch(nodes[n % NODES], k8s.heartbeat(n), "/status"), range(heartbeats)))
            up.command("wait")
            writes = len(cmdb.writes() + storage.writes(cluster["id"])) - before
    return [
        Figure(f"{pods:,} small pods: start until in CMDB (s)", seconds, 60),
        Figure("  create calls", creates, 200),
        Figure(f"  writes for {heartbeats:,} heartbeats of nodes", writes, 0),
    ]
