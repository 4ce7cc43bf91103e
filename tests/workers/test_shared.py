"""What a worker keeps between tasks, and lets go of when its settings change."""

import gc
import weakref
from types import SimpleNamespace

import pytest

from bcs_sync.database.memory import ClusterMemory
from bcs_sync.fleet.providers import Answer
from bcs_sync.fleet.roster import Roster, update_roster
from bcs_sync.ledger import redis_client
from bcs_sync.net.registry import registry_in
from bcs_sync.net.zookeeper import Ensemble
from bcs_sync.settings.whole import Settings
from tests.support.waiting import eventually
from workers import shared


@pytest.fixture
def use(redis, monkeypatch):
    monkeypatch.setattr(shared, "_clients", None)

    def use(*clusters, top=(), **storage):
        tables = [{"source": "kubernetes"} | each for each in clusters]
        settings = Settings(
            redis=redis.url, clusters=tables, storage={"urls": ["http://127.0.0.1:1"], **storage}, **dict(top)
        )
        monkeypatch.setattr(shared, "live_settings", lambda: SimpleNamespace(current=settings))
        return settings

    return use


def test_only_the_clients_of_changed_and_departed_clusters_are_freed(use):
    use({"id": "same"}, {"id": "changed"}, {"id": "gone"})
    clients = [weakref.ref(shared.target(name, "storage").plugin) for name in ("same", "changed", "gone")]
    use({"id": "same"}, {"id": "changed", "dry_run": True}, {"id": "new"})
    shared.follow_fleet()
    gc.collect()
    assert [each() for each in clients] == [shared.target("same", "storage").plugin, None, None]


def test_a_changed_table_reaches_an_open_target(use):
    use({"id": "a"})
    shared.target("a", "storage")
    use({"id": "a"}, concurrency=3)
    assert shared.target("a", "storage").limits.concurrency == 3


def test_a_poll_that_brings_no_news_leaves_the_fleet_and_its_open_targets_as_they_are(use):
    settings = use(top={"cluster_manager": {"url": "http://127.0.0.1:1", "token": "t"}})

    def poll(at, *ids):
        answer = Answer({each: {} for each in ids}, asked_at=at)
        update_roster(settings.redis_servers, Roster(), lambda old, _: old.with_answer("cluster_manager", answer))

    poll(1, "BCS-K8S-1")
    fleet, target = shared.fleet(), shared.target("BCS-K8S-1", "storage")
    poll(2, "BCS-K8S-1")
    assert shared.target("BCS-K8S-1", "storage") is target
    assert shared.fleet() is fleet
    poll(3, "BCS-K8S-1", "BCS-K8S-2")
    assert shared.target("BCS-K8S-1", "storage") is target
    assert list(shared.fleet().readers) == ["BCS-K8S-1", "BCS-K8S-2"]


def test_a_key_that_takes_effect_at_once_reaches_an_open_target_and_keeps_its_conversions(use):
    use({"id": "a"})
    conversions = shared.target("a", "storage").conversions
    use({"id": "a"}, top={"guard": {"max_count": 3}})
    target = shared.target("a", "storage")
    assert (target.installation.guard.max_count, target.conversions) == (3, conversions)


def test_tasks_do_not_fetch_an_unchanged_roster_and_see_a_changed_one_at_once(use):
    settings = use({"id": "a", "biz_id": 4})
    client = redis_client.connect(settings.redis_servers)
    update_roster(settings.redis_servers, Roster())
    client.config_resetstat()
    for _ in range(100):
        shared.fleet()
    assert client.info("commandstats")["cmdstat_get"]["calls"] == 101  # the stamp each time, and the roster once
    update_roster(settings.redis_servers, Roster({"a": ClusterMemory(businesses=[3])}))
    assert shared.target("a", "storage").cluster.former_biz_ids == [3]


def test_a_zookeeper_session_ends_with_its_last_user(zookeeper, registry):
    ours = registry_in(Ensemble(f"{zookeeper.address},{zookeeper.address}", None, None))
    ours.register("leaving", "node", {})
    assert len(ours.members("leaving")) == 1
    del ours
    gc.collect()
    eventually(lambda: not registry.client.get_children("/bcs/services/endpoints/leaving"))
