"""The manual's steps from release 0.1.0 and back, while both types of cluster keep changing."""

import itertools
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.compatibility.test_stores import RELEASED
from tests.support import kubernetes as k8s
from tests.support.kube_fleet import ID, stored
from tests.support.waiting import becomes, eventually

UPGRADE_ORDER = ("worker", "watch", "beat")
KEPT = 5


class Load:
    """In each round it makes an object in each cluster, and deletes an old one."""

    def __init__(self, mesos, api, namespace):
        self._mesos, self._api, self._namespace = mesos, api, namespace
        self.round = -1

    @contextmanager
    def running(self):
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self._run, stop)
            try:
                yield
            finally:
                stop.set()
            running.result()

    def names(self):
        return {f"load-{number}" for number in range(self.round - KEPT + 1, self.round + 1)}

    def stored_names(self):
        in_mesos = {place.partition("/")[2] for place in self._mesos.stored("configmap")}
        return in_mesos, set(stored(self._mesos.fleet, "ConfigMap", self._namespace))

    def has_reached_storage(self, number):
        return all(any(int(name.partition("-")[2]) >= number for name in each) for each in self.stored_names())

    def _run(self, stop):
        for number in itertools.count():
            new, old = f"load-{number}", f"load-{number - KEPT}"
            self._mesos.save(f"configmap/shop/{new}", {"metadata": {"namespace": "shop", "name": new}})
            self._api.create(k8s.resource("v1", "ConfigMap", self._namespace, new))
            if number >= KEPT:
                self._mesos.delete(f"configmap/shop/{old}")
                self._api.delete(k8s.resource("v1", "ConfigMap", self._namespace, old))
            self.round = number
            if stop.wait(0.1):
                return


def test_a_rolling_upgrade_and_a_roll_back_lose_no_change_and_touch_no_steady_record(fleet, api):
    [wheel] = RELEASED.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(fleet.folder / "released")

    def start_released(role):
        return fleet.start("-m", "console", role, program="python", PYTHONPATH=str(fleet.folder / "released"))

    # Deletions that fall between two watchers face the guard, and here they are most of their kind.
    fleet.settings["guard"] = {"max_count": 100}
    mesos = fleet.add_cluster()
    mesos.launch("shop", "steady", 5)
    api.create(k8s.pod(namespace := api.namespace(), "steady", "node-a"))
    kubeconfig = api.kubeconfig(fleet.folder / "kubeconfig")
    fleet.settings["clusters"].append({"id": ID, "source": "kubernetes", "kubeconfig": kubeconfig})
    roles = {role: start_released(role) for role in UPGRADE_ORDER}
    fleet.settle()

    def steady_writes():
        return [each for each in [*mesos.writes(), *fleet.storage.writes(ID)] if "load-" not in str(each)]

    before, load = steady_writes(), Load(mesos, api, namespace)
    with load.running():
        for start, order in ((fleet.start, UPGRADE_ORDER), (start_released, UPGRADE_ORDER[::-1])):
            for role in order:
                former, roles[role] = roles[role], start(role)
                former.terminate()
                former.wait(30)
                eventually(lambda number=load.round + KEPT: load.has_reached_storage(number))
            fleet.run("reconcile")
    becomes(load.stored_names, (load.names(), load.names()))
    assert before
    assert steady_writes() == before
