"""Nothing is written to a target before the cluster's memory has that route. No watcher keeps the roster here."""

from types import SimpleNamespace

import pytest

from bcs_sync.api import SimpleTarget
from bcs_sync.database import memories
from bcs_sync.database.memory import ClusterMemory
from bcs_sync.fleet.roster import current_fleet
from bcs_sync.fleet.targets import OpenTarget
from bcs_sync.ledger.publishing import Publisher
from bcs_sync.model.objects import Coverage
from bcs_sync.settings.whole import Settings
from workers.reconcile.launch import reconcile_if_due

ID = "BCS-K8S-40001"


class Empty(SimpleTarget):
    listings = 0

    def records(self):
        self.listings += 1
        return iter(())

    convert = put = delete = probe = lambda *_: None


@pytest.fixture
def settings(redis, tmp_path, monkeypatch):
    monkeypatch.setattr("bcs_sync.fleet.roster._latest", {})
    cluster = {"id": ID, "source": "kubernetes", "biz_id": 3}
    settings = Settings(
        redis=redis.url, state_dir=tmp_path / "state", clusters=[cluster], cmdb={"url": "http://127.0.0.1:1"}
    )
    watcher = Publisher(settings.redis_servers, settings.clusters[0], {"cmdb": {"Pod"}})
    assert watcher.lead()
    watcher.finish_snapshot(Coverage(), began=1, replan=False)
    return settings


def plan(settings):
    route = current_fleet(settings).routes[ID, "cmdb"]
    target = OpenTarget(route.installation, route.cluster, route.name, Empty())
    reconcile_if_due(target, sender=SimpleNamespace(wake_shard=lambda *_: None))
    return target


def written_to(settings):
    return {name: memory.written_to for name, memory in memories.load(settings.database)[1].items()}


def test_the_first_plan_remembers_its_route_in_the_database(settings):
    target = plan(settings)
    assert target.plugin.listings == 1
    assert written_to(settings) == {ID: {"cmdb.kube": sorted(target.kinds)}}


def test_a_plan_that_learns_of_another_api_lists_nothing_and_is_due_again(settings):
    memories.save(settings.database, {"BCS-K8S-40002": ClusterMemory(written_to={"cmdb.pods": ["Pod"]})})
    outdated = plan(settings)
    assert (outdated.variant, outdated.plugin.listings) == ("cmdb.kube", 0)
    assert not written_to(settings).get(ID)
    again = plan(settings)
    assert (again.variant, again.plugin.listings) == ("cmdb.pods", 1)
    assert written_to(settings)[ID] == {"cmdb.pods": ["Pod"]}
