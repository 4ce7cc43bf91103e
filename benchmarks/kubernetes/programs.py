"""Our fleet and bcs-k8s-watch, each reading the same clusters into a storage."""

import json
import secrets
from collections import defaultdict
from contextlib import ExitStack

from bcs_sync.local.servers import free_port
from bcs_sync.systems.kubernetes.kinds import KUBERNETES_KINDS
from benchmarks.rig import Program, Up
from tests.support.waiting import eventually


def cluster_id(number):
    return f"BCS-K8S-{40001 + number}"


def _new_folder(parent):
    (folder := parent / secrets.token_hex(4)).mkdir()
    return folder


def ours(folder, kubeconfigs, storage, *, usual_kinds=False, **options):
    kinds = {} if usual_kinds else {"kinds": list(KUBERNETES_KINDS)}
    clusters = [{"id": cluster_id(n), "kubeconfig": each, **kinds} for n, each in enumerate(kubeconfigs)]
    return Up(_new_folder(folder), storage=storage, clusters=clusters, **options)


class Upstream(ExitStack):
    """One process for each cluster. It reads the kinds that `ours` does, and has its chart's defaults otherwise."""

    def __init__(self, binary, folder, kubeconfigs, storage):
        super().__init__()
        self._name = binary.name
        self._programs = [
            _bcs_k8s_watch(binary, _new_folder(folder), cluster_id(number), kubeconfig, storage)
            for number, kubeconfig in enumerate(kubeconfigs)
        ]

    def __enter__(self):
        for program in self._programs:
            self.enter_context(program)
        return self

    def wait(self):
        """Until each has made its one comparison with storage, about 30 s after its start."""
        for program in self._programs:
            log = program.folder / f"{self._name}.INFO"
            eventually(lambda log=log: "synchronizer sync done" in log.read_text(), 600)

    def cpu_seconds(self):
        return sum(each.cpu_seconds() for each in self._programs)

    def memory(self):
        return sum(each.memory() for each in self._programs)


def _bcs_k8s_watch(binary, folder, cluster, kubeconfig, storage):
    kinds = defaultdict(list)
    for kind, group in KUBERNETES_KINDS.items():
        kinds[f"{group}/v1".lstrip("/")].append(kind)
    filters = {
        "k8sResourceWhiteList": list(kinds),
        "apiResourceSpecification": [{"groupVersion": each, "resourceKinds": kinds[each]} for each in kinds],
        "crdVersionSupport": "v1",
    }
    settings = {
        "default": {"clusterID": cluster},
        "bcs": {"custom-storage-endpoints": storage.url, "podQueueNum": 30, "writerQueueLen": 10240},
        "k8s": {"kubeconfig": kubeconfig},
        "watch_resource": {"disable_netservice": True, "disable_crd": True},
        "filterConfigPath": "filter.json",
        "address": "127.0.0.1",
        "port": _unused_port(),
        "metric_port": _unused_port(),
        "log_dir": str(folder),
        "pid_dir": str(folder),
    }
    (folder / "filter.json").write_text(json.dumps(filters))
    (folder / "watch.json").write_text(json.dumps(settings))
    return Program(folder, [binary.absolute(), "-f", "watch.json"])


_ports = set()


def _unused_port():
    """It exits if its port is taken, and all are chosen before the first process starts."""
    while (port := free_port()) in _ports:
        pass
    _ports.add(port)
    return port
