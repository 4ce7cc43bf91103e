"""Each problem knows its cause and its place, and so each cluster its own health."""

import time

import pytest

from bcs_sync.fleet.presence import Presence
from bcs_sync.fleet.resolving import resolve
from bcs_sync.model.findings import Finding
from bcs_sync.model.objects import Coverage
from bcs_sync.report import health
from bcs_sync.report.health import by_cause
from bcs_sync.report.observe import observe
from bcs_sync.report.scope import Scope
from bcs_sync.report.status import report
from bcs_sync.settings.whole import Settings
from tests.support.ledger import Ledger


@pytest.fixture
def scope(redis):
    """C is in step, and nobody watches D."""
    storage = {"urls": ["http://127.0.0.1:1"]}
    Ledger(redis.url, storage=storage).watcher.finish_snapshot(
        Coverage(), began=round(time.time() * 1000), replan=False
    )
    clusters = [{"id": name, "zookeeper": f"127.0.0.1/{name}"} for name in "CD"]
    return Scope(resolve(Settings(redis=redis.url, shards=1, storage=storage, clusters=clusters)))


def health_by_cluster(scope):
    return {each["cluster"]: each["healthy"] for each in report(scope)["clusters"]}


def test_a_problem_has_its_cause_cluster_and_target(scope):
    assert [(each.code, each.cluster, each.target) for each in health.problems(observe(scope))] == [
        ("no-worker.pool", None, "storage"),
        ("no-worker.control", None, None),
        ("no-beat.absent", None, None),
        ("no-watcher.absent", "D", None),
    ]


def test_one_clusters_problem_leaves_the_other_healthy(scope):
    Presence("worker", queues=["storage.0", "control"]).announce(scope.settings)
    assert health_by_cluster(scope) == {"C": True, "D": False}


def test_a_cluster_whose_target_has_no_worker_is_not_healthy(scope):
    assert health_by_cluster(scope) == {"C": False, "D": False}


def test_an_outage_of_many_clusters_is_one_group_after_those_of_the_fleet():
    outage = [Finding("target-down.unlisted", f"C{n}", "storage") for n in range(500)]
    groups = by_cause([Finding("deletions-held.kind", "C0", "cmdb"), *outage, Finding("no-beat.absent")])
    assert [(each.code, len(each.clusters)) for each in groups] == [
        ("no-beat", 0),
        ("target-down", 500),
        ("deletions-held", 1),
    ]
