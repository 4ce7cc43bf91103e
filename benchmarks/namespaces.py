"""Measures the CPU that a first snapshot of many named namespaces takes, which should grow linearly."""

import argparse
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from bcs_sync import open_files
from bcs_sync.fleet.sources import open_source
from bcs_sync.settings.clusters import ConfiguredCluster
from bcs_sync.settings.whole import Settings
from benchmarks.kubernetes.cluster import running_cluster
from tests.support import kubernetes as k8s
from tests.support.routes import reader_spec

_RBAC = "rbac.authorization.k8s.io/v1"
_IDLE_POLLS = 100


def add_namespace(api, name):
    """With one object, and the tenant's right to read it."""
    subject = {"kind": "ServiceAccount", "namespace": "default", "name": "tenant"}
    binding = {"roleRef": {"kind": "ClusterRole", "name": "reader"}, "subjects": [subject]}
    api.create(k8s.resource("v1", "Namespace", "", name))
    api.create(k8s.resource(_RBAC, "RoleBinding", name, "reader") | binding)
    api.create(k8s.resource("v1", "Endpoints", name, "web"))


def measure(cluster):
    """CPU-seconds for the snapshot, the seconds of its longest step, and the milliseconds of an idle step."""
    kinds, began, longest, count = set(cluster.kubernetes_kinds()), time.process_time(), 0.0, 0
    with closing(open_source(reader_spec(Settings(), cluster), kinds)) as source:
        source.begin_snapshot((), kinds)
        while True:
            step_began = time.thread_time()
            delivery = source.poll(0)
            longest = max(longest, time.thread_time() - step_began)
            count += sum(key.startswith("Endpoints/") for key, _ in delivery.changes)
            if delivery.coverage:
                break
            time.sleep(0.005)
        seconds = time.process_time() - began
        assert (count, delivery.coverage.incomplete) == (len(cluster.namespaces), {})
        source.poll(3)  # the last watches open
        began = time.thread_time()
        for _ in range(_IDLE_POLLS):
            source.poll(0)
        return seconds, longest, (time.thread_time() - began) * 1000 / _IDLE_POLLS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--kinds", nargs="+", help="instead of the usual ones; Endpoints must be among them")
    arguments = parser.parse_args()
    open_files.raise_limit()
    with TemporaryDirectory() as folder, running_cluster(Path(folder) / "cluster") as running:
        api, names = running.api, [f"team-{index}" for index in range(max(arguments.sizes))]
        rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]}
        api.create(k8s.resource(_RBAC, "ClusterRole", "", "reader") | {"rules": [rule]})
        api.create(k8s.resource("v1", "ServiceAccount", "default", "tenant"))
        for name in names:
            add_namespace(api, name)
        tenant = api.kubeconfig(Path(folder) / "tenant", token=api.token_of("default", "tenant"))
        print(f"{'account':10}{'namespaces':>12}{'CPU, s':>10}{'longest step, s':>18}{'idle step, ms':>16}")
        for account, kubeconfig in (("cluster", running.kubeconfig), ("tenant", tenant)):
            for size in arguments.sizes:
                keys = {"kubeconfig": kubeconfig, "namespaces": names[:size], "kinds": arguments.kinds}
                seconds, longest, idle = measure(ConfiguredCluster(id="C", source="kubernetes", **keys))
                print(f"{account:10}{size:12}{seconds:10.2f}{longest:18.3f}{idle:16.2f}", flush=True)


if __name__ == "__main__":
    main()
