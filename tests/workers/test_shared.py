"""What a worker keeps between tasks, and lets go of when its settings change."""

import gc
import weakref
from types import SimpleNamespace

import pytest

from bcs_sync.database.memory import ClusterMemory
from bcs_sync.fleet import roster_store
from bcs_sync.fleet.roster import Roster
from bcs_sync.ledger import redis_client
from bcs_sync.net.registry import registry_in
from bcs_sync.net.zookeeper import Ensemble
from bcs_sync.settings.whole import Settings
from tests.support.waiting import eventually
from workers import shared


@pytest.fixture
def use(redis, monkeypatch):
    monkeypatch.setattr(shared, "_clients", None)

    def use(*clusters, **storage):
        tables = [{"source": "kubernetes"} | each for each in clusters]
        settings = Settings(redis=redis.url, clusters=tables, storage={"urls": ["http://127.0.0.1:1"], **storage})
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


def test_tasks_do_not_fetch_an_unchanged_roster_and_see_a_changed_one_at_once(use):
    settings = use({"id": "a", "biz_id": 4})
    client = redis_client.connect(settings.redis_servers)
    roster_store.update(settings.redis_servers, Roster())
    client.config_resetstat()
    for _ in range(100):
        shared.fleet()
    assert client.info("commandstats")["cmdstat_get"]["calls"] == 101  # the stamp each time, and the roster once
    roster_store.update(settings.redis_servers, Roster({"a": ClusterMemory(businesses=[3])}))
    assert shared.target("a", "storage").cluster.former_biz_ids == [3]


def test_a_zookeeper_session_ends_with_its_last_user(zookeeper, registry):
    ours = registry_in(Ensemble(f"{zookeeper.address},{zookeeper.address}", None, None))
    ours.register("leaving", "node", {})
    assert len(ours.members("leaving")) == 1
    del ours
    gc.collect()
    eventually(lambda: not registry.client.get_children("/bcs/services/endpoints/leaving"))
