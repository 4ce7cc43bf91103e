"""Two watchers share the clusters by themselves."""

import json
from collections import Counter

import pytest

from tests.support.waiting import becomes


def shares(fleet):
    """How many clusters each watcher leads, by its process id."""
    clusters = json.loads(fleet.status("--json"))["clusters"]
    return Counter(int(each["watcher"].rpartition(":")[2]) for each in clusters if each["watcher"])


@pytest.fixture(scope="module")
def watchers(module_fleet):
    fleet = module_fleet
    for _ in range(6):
        fleet.add_cluster(targets=["storage"]).launch("shop", "web", 2)
    first = fleet.start_roles()
    fleet.settle()
    fleet.storage.requests.clear()
    second = fleet.start("watch")
    becomes(lambda: shares(fleet), {first.pid: 3, second.pid: 3})
    fleet.settle()
    return first, second


def test_a_cluster_that_moves_has_no_record_rewritten(module_fleet, watchers):
    assert [mesos.writes() for mesos in module_fleet.clusters] == [[]] * 6


def test_a_dead_watchers_clusters_are_read_by_the_other(module_fleet, watchers):
    first, second = watchers
    first.kill()
    for mesos in module_fleet.clusters:
        mesos.launch("shop", "api", 1)
    becomes(lambda: [len(mesos.stored()) for mesos in module_fleet.clusters], [3] * 6)
    assert shares(module_fleet) == {second.pid: 6}
