"""Keeps a Kubernetes cluster's pods changing, and judges what storage gets of them."""

import random
import threading
import time

from benchmarks.kubernetes.cluster import new_marker, pod_name
from benchmarks.kubernetes.pods import NAMESPACE
from tests.faults.checker import Checker, Deletion

_RESCHEDULED_SHARE = 0.05


def version_in(marker):
    return int(marker.rpartition("-")[2])


class PodChecker(Checker):
    """Of storage alone."""

    kind = "Pod"

    def _storage_write(self, request):
        if f"/clusters/{self._cluster}/" not in request.path:
            return None
        kind, name = request.path.split("/")[-2:]
        if kind == "Pod" and request.method == "PUT":
            return name, version_in(request.json()["data"]["metadata"]["labels"]["change"])
        if kind == "Pod" and request.method == "DELETE":
            return name, None
        if request.method == "DELETE":
            self.live_deletions.append(Deletion("storage", kind, name))
        return None

    def _judge(self, target, name):
        if target == "storage":
            super()._judge(target, name)


class PodChurn:
    """It writes to etcd, so it goes on while the API server is down, as it would through another one."""

    def __init__(self, cluster, checker, count, per_second):
        self._per_second = per_second
        self._cluster, self._checker, self._numbers = cluster, checker, list(range(count))
        self._stopped, self._thread = threading.Event(), threading.Thread(target=self._run, daemon=True)
        self.made, self.versions = 0, {}
        for number in self._numbers:
            self._save(number)
        self._thread.start()

    def stop(self):
        self._stopped.set()
        self._thread.join()

    def _run(self):
        chance, due = random.Random(1), time.monotonic()
        while True:
            for place in chance.sample(range(len(self._numbers)), len(self._numbers)):
                due = max(due + 1 / self._per_second, time.monotonic() - 1)
                if self._stopped.wait(due - time.monotonic()):
                    return
                if chance.random() < _RESCHEDULED_SHARE:
                    self._delete(self._numbers[place])
                    self._numbers[place] = max(self._numbers) + 1
                self._save(self._numbers[place])
                self.made += 1

    def _save(self, number):
        name, marker = pod_name(number), new_marker()
        self.versions[name] = version_in(marker)
        self._checker.source_changes(name, version_in(marker))
        self._cluster.write([number], marker)

    def _delete(self, number):
        del self.versions[pod_name(number)]
        self._checker.source_changes(pod_name(number), None)
        self._cluster.delete(number, number + 1)


def stored_versions(storage, cluster_id):
    records = storage.records(cluster_id, "Pod").items()
    return {
        place.removeprefix(f"{NAMESPACE}/"): version_in(data["metadata"]["labels"]["change"]) for place, data in records
    }
