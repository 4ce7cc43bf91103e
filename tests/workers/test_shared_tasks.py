"""The few objects of a small cluster's snapshot share one task, whatever shards they are in."""

from queue import SimpleQueue
from types import SimpleNamespace

import pytest

from bcs_sync.api import Coverage, Delivery, Key, Setup
from bcs_sync.fleet.resolving import resolve
from bcs_sync.fleet.targets import OpenTarget
from bcs_sync.testing.memory import MemoryStore, MemoryTarget
from tests.support.routes import reader_spec, shared_by
from watcher.elections import Elections
from watcher.following import Following
from watcher.heartbeat import Heartbeats
from workers.sync.run import sync_shards

SHARDS = [0, 1, 2, 3]


def listed(first, count):
    return Delivery([(Key(f"secret/n/{each}"), b"{}") for each in range(first, first + count)], is_listing=True)


@pytest.fixture
def cluster(ledger):
    election = ledger.settings.election.model_copy(update={"enabled": False})
    settings = ledger.settings.model_copy(update={"shards": len(SHARDS), "election": election})
    ledger.watcher.resign()
    (publisher := ledger.new_watcher(shards=len(SHARDS))).lead()
    tasks, deliveries, store, spec = [], SimpleQueue(), MemoryStore(), reader_spec(settings)
    sender = SimpleNamespace(wake_shard=lambda _, __, *shards: tasks.append(sorted(shards)), wake_planner=max)
    shared = shared_by(settings, sender)
    heartbeats = Heartbeats("C", shared, publisher, Elections(spec, on_change=bool))
    heartbeats.seconds_left = lambda: 1
    following = Following(spec, shared, publisher, heartbeats, bool)
    source = SimpleNamespace(begin_snapshot=lambda *_: None, poll=lambda _: deliveries.get())
    plugin = MemoryTarget(Setup(None, spec.cluster, ()), store)
    target = OpenTarget(resolve(settings).installation, spec.cluster, "storage", plugin)

    def deliver(*all_deliveries):
        for each in all_deliveries:
            deliveries.put(each)
            following.step(source)

    return SimpleNamespace(
        deliver=deliver, tasks=tasks, store=store, sync=lambda: sync_shards(target, sender=sender, shards=SHARDS)
    )


def test_a_small_snapshot_is_written_by_one_task(cluster):
    cluster.deliver(listed(0, 2), Delivery([]), listed(2, 38), Delivery([], Coverage()))
    assert cluster.sync() == {"written": 40}
    assert cluster.tasks == [SHARDS]


@pytest.mark.parametrize("then", [listed(40, 460), Delivery([(Key("secret/n/live"), b"{}")])])
def test_a_large_snapshot_or_a_live_change_waits_for_nothing(cluster, then):
    cluster.deliver(listed(0, 40), then)
    assert sorted(cluster.tasks) == [[each] for each in SHARDS]


def test_after_trouble_the_other_shards_get_tasks_of_their_own(cluster):
    cluster.deliver(listed(0, 40))
    cluster.store.is_reachable = False
    assert "error" in cluster.sync()
    assert cluster.tasks == [[1], [2], [3]]
