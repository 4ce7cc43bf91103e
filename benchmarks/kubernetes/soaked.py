"""A Kubernetes cluster that joins the soak's running fleet, with faults of its own."""

import time
from contextlib import ExitStack, contextmanager
from functools import partial

from benchmarks.kubernetes.churn import PodChecker, PodChurn, stored_versions
from benchmarks.kubernetes.cluster import running_cluster
from tests.faults.proxy import Proxy
from tests.faults.scenarios import Scenario
from tests.support.waiting import eventually

_PODS, _PER_SECOND = 300, 10
_PATIENCE = 120


class SoakedCluster:
    def __init__(self, cluster_id, api, link, checker, churn):
        self.id, self.checker = cluster_id, checker
        self._api, self._link, self._churn = api, link, churn

    def scenarios(self):
        faults = {
            "API server restarts": self._stopped,
            "link is cut": self._link.cut,
            "link stalls": self._link.stalled,
        }
        return [Scenario(f"{self.id}'s {name}", self.id, 15, partial(_last, each)) for name, each in faults.items()]

    def recover(self):
        """Returns once every record that is wrong now has been right."""
        now = time.monotonic()

        def is_right():
            wrong = [each for each in self.checker.spells(float("inf")) if each.began < now]
            assert not wrong, f"{self.id}: {len(wrong)} records are still wrong, such as {wrong[0]}"
            return True

        eventually(is_right, _PATIENCE)
        assert self.checker.live_deletions == []

    def final_check(self, fleet):
        self._churn.stop()
        self.recover()
        assert stored_versions(fleet.storage, self.id) == self._churn.versions

    @contextmanager
    def _stopped(self):
        self._api.stop()
        yield
        self._api.start()


def _last(fault, world):
    with fault():
        world.let_changes_pass()


@contextmanager
def joining(fleet, cluster_id, folder):
    """The roles learn of it from their settings, without a restart."""
    with ExitStack() as stack:
        cluster = stack.enter_context(running_cluster(folder))
        stack.callback((link := Proxy(cluster.api.port)).stop)
        checker = PodChecker(cluster_id)
        fleet.storage.application = checker.watching("storage", fleet.storage.application)
        stack.callback((churn := PodChurn(cluster, checker, _PODS, _PER_SECOND)).stop)
        kubeconfig = cluster.api.kubeconfig(folder / "kubeconfig", port=link.port)
        fleet.settings["clusters"].append({"id": cluster_id, "source": "kubernetes", "kubeconfig": kubeconfig})
        fleet.run("check", "--cluster", cluster_id)  # it saves the settings
        yield SoakedCluster(cluster_id, cluster.api, link, checker, churn)
