"""Measures the CPU that the ledger spends on one change, in Redis and in its callers, with an idle target."""

import argparse
import secrets
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import Mock

import orjson

from bcs_sync.api import Applied, Limits, Record, Target
from bcs_sync.demo import samples
from bcs_sync.fleet.resolving import resolve
from bcs_sync.fleet.targets import OpenTarget
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.planning import PlanLedger, PlanReport
from bcs_sync.ledger.publishing import Publisher
from bcs_sync.model.batches import batched
from bcs_sync.model.objects import Coverage
from bcs_sync.settings.whole import Settings
from benchmarks.rig import CLUSTER, INSTANCES, clean_environment, report
from tests.support.servers import Redis
from workers.sync.run import sync_shard

LIMITS = {"Redis, µs for a change": 25}


class IdleTarget(Target):
    limits = Limits(concurrency=32, batch_size=64)  # storage's
    writes = 0

    def convert(self, key, content, context):
        return Record(key, content, content[-26:-2].decode())

    def records(self):
        return iter(())

    def apply(self, writes, gate):
        self.writes += len(writes)
        return Applied({write.address: None for write in writes})

    def probe(self):
        pass


def taskgroups(count):
    """Each ends with a new text, which serves as its digest."""
    groups = (samples.taskgroup("bench", f"app{number // INSTANCES}", number % INSTANCES) for number in range(count))
    return [(f"taskgroup/bench/{each['ID']}", orjson.dumps(each | {"Mark": secrets.token_hex(12)})) for each in groups]


class Rig:
    def __init__(self, redis):
        redis.flush()
        settings = Settings(redis=redis.url, clusters=[{"id": CLUSTER, "zookeeper": "127.0.0.1"}])
        self._servers, cluster = settings.redis_servers, settings.clusters[0]
        self.client = redis_client.connect(self._servers)
        self._target = OpenTarget(resolve(settings).installation, cluster, "storage", IdleTarget())
        self._watcher = Publisher(self._servers, cluster, {"storage": self._target.kinds}, in_place=["storage"])
        assert self._watcher.lead()
        self._watcher.finish_snapshot(Coverage(), began=1, replan=False)
        planner = PlanLedger(self._servers, CLUSTER, "storage")
        assert planner.acquire()
        planner.finish_first_listing({})
        planner.finish(PlanReport())
        planner.release()

    def sync(self, changes, *, at_once):
        """Microseconds of CPU for each change."""
        redis, began, writes = self._redis_seconds(), time.process_time(), self._target.plugin.writes
        for delivery in batched(changes, at_once):
            self._watcher.publish(delivery, replaced=[])
        published, waiting, sender = time.process_time(), list(range(self._servers.shards)), Mock()
        sender.wake_shard = lambda _cluster, _target, shard: waiting.append(shard)
        while waiting:
            sync_shard(self._target, sender=sender, shard=waiting.pop())
        seconds = {"Redis": self._redis_seconds() - redis, "publishing": published - began}
        seconds["syncing"] = time.process_time() - published
        assert self._target.plugin.writes - writes == len(changes)
        return {f"{name}, µs for a change": each / len(changes) * 1e6 for name, each in seconds.items()}

    def _redis_seconds(self):
        used = self.client.info("cpu")
        return used["used_cpu_user"] + used["used_cpu_sys"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=10_000)
    parser.add_argument("--at-once", type=int, default=100, help="changes in one delivery")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    clean_environment()
    with TemporaryDirectory() as folder:
        redis = Redis(Path(folder)).start()
        try:
            rig = Rig(redis)
            runs = [
                rig.sync(taskgroups(arguments.objects), at_once=arguments.at_once) for _ in range(1 + arguments.runs)
            ]
        finally:
            redis.stop()
    sys.exit(report(runs[1:], LIMITS))  # the first creates them


if __name__ == "__main__":
    main()
