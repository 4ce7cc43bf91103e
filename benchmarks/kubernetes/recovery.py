"""Recovery from faults of a Kubernetes source. It is judged as in `benchmarks.recovery`, by the same checker."""

import re
import secrets
import sys
from collections import deque
from contextlib import ExitStack, closing, redirect_stdout

from benchmarks.kubernetes.churn import PodChecker, PodChurn, stored_versions
from benchmarks.kubernetes.scenarios import Figure
from benchmarks.recovery import CALM_SECONDS, FAULT_SECONDS, PER_SECOND
from tests.faults.proxy import Proxy
from tests.faults.scenarios import SCENARIOS, Scenario
from tests.faults.world import ROLES, USUAL_LAG, World
from tests.support.fleet import Fleet, ledger_of
from tests.support.kube_fleet import ID
from tests.support.servers import Redis
from tests.support.waiting import eventually


class _World(World):
    def __init__(self, stack, folder, cluster, pods):
        self.changes_per_fault, self._changes_to_confirm = FAULT_SECONDS * PER_SECOND, CALM_SECONDS * PER_SECOND
        self._usual_lag = USUAL_LAG
        self.api, self.processes, self.checker = cluster.api, {}, PodChecker(ID)
        self.redis = self._kept(stack, Redis(folder / "redis")).start()
        # Behind the link, another path can take the place of one that has died.
        self.path, self.spare_path = (self._kept(stack, Proxy(self.api.port)) for _ in range(2))
        self.link = self._kept(stack, Proxy(self.path.port))
        stack.enter_context(redirect_stdout(None))  # closing a fleet prints its log
        fleet = self.fleet = stack.enter_context(closing(Fleet(folder, None, self.redis)))
        kubeconfig = self.api.kubeconfig(folder / "kubeconfig", port=self.link.port)
        fleet.settings["clusters"].append({"id": ID, "source": "kubernetes", "kubeconfig": kubeconfig})
        del fleet.settings["shards"], fleet.settings["cmdb"]
        fleet.storage.application = self.checker.watching("storage", fleet.storage.application)
        fleet.storage.requests = deque(maxlen=0)
        self.churn = self._kept(stack, PodChurn(cluster, self.checker, pods, PER_SECOND))
        stack.callback(self._thaw_all)
        for role in ROLES.keys() - {"cmdb"}:
            self.start(role)
        self.recover()

    def leading_watcher(self):
        token = eventually(lambda: ledger_of(self.fleet).get(f"bcs:{{{ID}}}:watcher"))
        pid = int(re.search(rb":(\d+)/", token)[1])
        return next(role for role, process in self.processes.items() if process.pid == pid)

    def final_check(self):
        self.churn.stop()
        self.fleet.settle()
        assert stored_versions(self.fleet.storage, ID) == self.churn.versions
        assert self.checker.live_deletions == []
        eventually(lambda: not self.fleet.problems())


def _api_server_restarts(world):
    """It has then forgotten the version from which our watch would go on."""
    world.api.stop()
    world.let_changes_pass()
    world.api.start()
    return world.recover()


def _link_fails(fault):
    def run(world):
        with fault(world.link):
            world.let_changes_pass()
        return world.recover()

    return run


def _connection_dies_silently(world):
    """New connections work, and the old one is never closed."""
    world.link.upstream_port = world.spare_path.port
    with world.path.stalled():
        return world.recover()


_SCENARIOS = [
    Scenario("the API server restarts", None, 15, _api_server_restarts),
    Scenario("its link is cut", None, 15, _link_fails(Proxy.cut)),
    Scenario("its link stalls", None, 15, _link_fails(Proxy.stalled)),
    Scenario("its connection dies silently", None, 60, _connection_dies_silently),
    *(each for each in SCENARIOS if each.part == "watcher" or each.name == "Redis is flushed"),
]


def recovery(bench):
    (cluster := bench.own).resize(0)
    (folder := bench.folder / secrets.token_hex(4)).mkdir()
    figures = []
    try:
        with ExitStack() as stack:
            world = _World(stack, folder, cluster, bench.scaled(1000))
            for each in _SCENARIOS:
                figures.append(Figure(f"Recovery: {each.name} (s)", each.run(world), each.limit))
            world.final_check()
    except BaseException:
        print((folder / "log").read_text()[-20_000:], file=sys.stderr)
        raise
    cluster.resize(0)
    return [*figures, Figure("  records rewritten, in all of these", world.checker.counts["rewrites"])]
