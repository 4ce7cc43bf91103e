"""A ledger on a real Redis, with each role's side of it."""

from bcs_sync.ledger.compression import decompressed
from bcs_sync.ledger.planning import PlanLedger, PlanReport
from bcs_sync.ledger.publishing import Publisher
from bcs_sync.ledger.reading import LedgerView
from bcs_sync.ledger.syncing import ShardLedger
from bcs_sync.model.objects import Coverage
from bcs_sync.settings.whole import Settings

A, B = "secret/n/a", "secret/n/b"


def all_bytes_in(client):
    """To search Redis for a secret, which no compression may hide."""
    client.config_set("rdbcompression", "no")
    dumps = [client.dump(name) or b"" for name in client.scan_iter()]
    objects = [each for name in client.scan_iter("*:objects") for each in client.hvals(name)]
    return b"".join(dumps + decompressed(objects))


class Ledger:
    """A ledger with one shard, one target that has been listed, and a leading watcher."""

    def __init__(self, url, **settings):
        self.settings = Settings(redis=url, **settings, shards=1, clusters=[{"id": "C", "zookeeper": "127.0.0.1"}])
        self.view = LedgerView(self.settings.redis_servers, "C")
        self.redis = self.view._redis
        self.watcher = self.new_watcher()
        assert self.watcher.lead()
        self.watcher.finish_snapshot(Coverage(), began=1, replan=False)
        planner = self.planner()
        planner.finish_first_listing({})
        planner.finish(PlanReport())
        planner.release()

    def new_watcher(self, **changes):
        return Publisher(
            self.settings.model_copy(update=changes).redis_servers, self.settings.clusters[0], {"storage": {"secret"}}
        )

    def worker(self):
        shard = ShardLedger(self.settings.redis_servers, "C", "storage", 0)
        shard.acquire()
        return shard

    def planner(self):
        planner = PlanLedger(self.settings.redis_servers, "C", "storage")
        assert planner.acquire()
        return planner

    def lapse(self, lease):
        assert self.redis.delete(f"bcs:{{C}}:{lease}")

    def sending(self, key, content=b"1"):
        """A worker in the middle of a write."""
        self.watcher.publish([(key, content)])
        worker = self.worker()
        worker.take(10)
        worker.begin_writes([key])
        return worker

    def plans_ahead(self):
        now = self.view.source().now
        return [(time - now) / 1000 for _, time in self.redis.zrange("bcs:{C}:storage:plans", 0, -1, withscores=True)]
