"""Outages, wrong roots and changes of the fleet, each with a fleet of its own."""

import shutil
import threading

import pytest
from kazoo.security import OPEN_ACL_UNSAFE, make_digest_acl

from bcs_sync.demo import samples
from bcs_sync.demo.scheduler import SchedulerStandIn
from tests.support.waiting import becomes, eventually

pytestmark = pytest.mark.long


def statuses(mesos):
    return sorted(each["status"] for each in mesos.stored().values())


def test_a_mistyped_root_deletes_nothing_however_much_it_adds(fleet):
    missing, foreign = fleet.add_cluster(), fleet.add_cluster()
    foreign.launch("shop", "someone-elses", 100)
    for number in range(12):
        fleet.storage.put(foreign.id, "taskgroup", f"shop/{number}", {})
    fleet.storage.put(missing.id, "taskgroup", "shop/only", {})
    fleet.start_roles()
    fleet.settle()
    fleet.run("reconcile")
    assert f"{missing.root} does not exist" in missing.problems()
    refusal = fleet.run("reconcile", "--allow-deletes", expect=2).stderr
    assert f"{missing.id}, {foreign.id} hold deletions; approve one at a time with --cluster" in refusal
    foreign.reconcile("--allow-deletes")
    assert (len(missing.stored()), len(foreign.stored())) == (1, 100)


def test_servers_that_are_down_at_the_start_are_named_and_waited_for(fleet, own_zookeeper):
    mesos = fleet.add_cluster(own_zookeeper)
    mesos.launch("shop", "web", 3)
    for server in (own_zookeeper, fleet.redis, fleet.storage):
        server.stop()
    fleet.start("up")
    for server, words in (
        (fleet.redis, f"Redis at {fleet.redis.address} does not answer"),
        (fleet.storage, f"{fleet.storage.url} cannot be reached"),
        (own_zookeeper, f"ZooKeeper at {own_zookeeper.address} does not answer"),
    ):
        eventually(lambda words=words: words in fleet.log() and words in fleet.problems())
        server.start()
    becomes(lambda: (len(mesos.stored()), len(mesos.pods())), (3, 3))
    becomes(fleet.problems, "")


def test_changes_arrive_after_zookeeper_restarts(fleet, own_zookeeper):
    mesos = fleet.add_cluster(own_zookeeper)
    gone, *_ = mesos.launch("shop", "web", 3)
    fleet.start_roles()
    fleet.settle()
    own_zookeeper.stop()
    own_zookeeper.start()
    mesos.client.retry(mesos.client.exists, "/")
    mesos.delete(f"application/shop/web/{gone}")
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 1, status="Lost"))
    becomes(lambda: statuses(mesos), ["Lost", "Running"])
    assert [write.method for write in fleet.storage.writes(mesos.id)].count("DELETE") == 1


def test_a_zookeeper_that_is_rebuilt_empty_deletes_nothing_and_is_followed_once_restored(fleet, own_zookeeper):
    mesos = fleet.add_cluster(own_zookeeper)
    mesos.launch("shop", "web", 2)
    fleet.start_roles()
    fleet.settle()
    own_zookeeper.stop()
    shutil.rmtree(own_zookeeper.folder / "zookeeper")
    own_zookeeper.start()
    eventually(lambda: fleet.found("deletions-held", kind="taskgroup", count=2))
    restorer = SchedulerStandIn(own_zookeeper.address, mesos.root)
    restorer.launch("shop", "web", 3)
    restorer.close()
    becomes(lambda: statuses(mesos), ["Running"] * 3)
    assert not fleet.found("deletions-held")
    assert "DELETE" not in {write.method for write in mesos.writes()}


@pytest.fixture
def synced(fleet):
    mesos = fleet.add_cluster()
    mesos.launch("shop", "web", 20)
    fleet.start_roles()
    fleet.settle()
    return mesos


def test_a_redis_that_is_emptied_causes_no_write(fleet, synced):
    writes = len(synced.writes())
    fleet.redis.flush()
    fleet.settle()
    assert len(synced.writes()) == writes


def test_after_redis_restarts_only_what_changed_meanwhile_is_written(fleet, synced):
    writes = len(synced.writes())
    fleet.redis.stop()
    synced.save_taskgroup(samples.taskgroup("shop", "web", 0, status="Lost"))
    fleet.redis.start()
    fleet.settle()
    assert (statuses(synced)[0], len(synced.writes())) == ("Lost", writes + 2)


def test_standbys_take_over_from_a_killed_watcher_and_worker(fleet):
    mesos = fleet.add_cluster(targets=["storage"])
    mesos.launch("shop", "web", 5)
    fleet.start("worker", "--target", "control")
    worker, leader = fleet.start("worker", "--target", "storage"), fleet.start("watch")
    fleet.settle()
    fleet.start("watch")
    eventually(lambda: "standing by" in fleet.log())

    arrived = threading.Event()
    fleet.storage.fault = lambda request: request.method == "PUT" and (arrived.set() or worker.wait(30))
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 0, status="Lost"))
    assert arrived.wait(30)
    fleet.storage.fault = None
    worker.kill()
    leader.kill()
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 1, status="Lost"))
    fleet.start("worker", "--target", "storage")
    becomes(lambda: statuses(mesos), ["Lost"] * 2 + ["Running"] * 3)
    assert fleet.cmdb.requests == []


def add_locked_cluster(fleet, login):
    mesos = fleet.add_cluster(zookeeper_auth=login)
    mesos.client.add_auth("digest", "bcs:hunter2")
    mesos.client.default_acl = [make_digest_acl("bcs", "hunter2", all=True)]
    mesos.launch("shop", mesos.id, 2)
    fleet.storage.put(mesos.id, "taskgroup", "shop/surplus", {})
    return mesos


def test_a_wrong_zookeeper_login_is_named_deletes_nothing_and_stops_no_other_cluster(fleet):
    allowed, refused = add_locked_cluster(fleet, "bcs:hunter2"), add_locked_cluster(fleet, "bcs:hunter3")
    fleet.start_roles()
    allowed.settle()
    assert len(allowed.stored()) == 2
    eventually(lambda: f"forbids listing {refused.root}/application; check zookeeper_auth" in refused.problems())
    refused.run("reconcile", "--allow-deletes", expect=1)
    assert "forbids" in refused.run("diff", expect=2).stderr
    assert refused.writes() == []
    assert "hunter" not in fleet.log() + fleet.problems()


def test_the_records_of_a_forbidden_node_stay_until_it_can_be_read_again(fleet):
    allowed = add_locked_cluster(fleet, "bcs:hunter2")
    fleet.start_roles()
    allowed.settle()
    application = f"{allowed.root}/application/shop/{allowed.id}"
    allowed.client.add_auth("digest", "admin:x")
    allowed.client.set_acls(application, [make_digest_acl("admin", "x", all=True)])
    fleet.stop()
    fleet.start_roles()
    eventually(lambda: f"application/shop/{allowed.id} is left as it is: the source forbids" in allowed.problems())
    assert "taskgroup could not be read" in allowed.run("reconcile", expect=1).stderr
    assert (len(allowed.stored()), len(allowed.stored("application")), len(allowed.pods())) == (2, 1, 2)
    allowed.client.set_acls(application, OPEN_ACL_UNSAFE)
    allowed.settle()
    assert "forbids" not in allowed.problems()
    assert "hunter" not in fleet.log() + fleet.problems()


def test_the_number_of_shards_changes_with_work_pending(fleet):
    fleet.settings["guard"] = {"live_percent": 100}
    mesos = fleet.add_cluster(targets=["storage"])
    gone = mesos.launch("shop", "web", 30)[:20]
    worker = fleet.start("worker")
    fleet.start("watch")
    fleet.settle()
    worker.terminate()
    worker.wait()
    for name in gone:
        mesos.delete(f"application/shop/web/{name}")
    eventually(lambda: "20 pending" in fleet.run("wait", "--timeout", "0", expect=None).stderr)
    fleet.settings["shards"] = 3
    assert fleet.found("settings-differ.watcher", shards=4, expected=3)
    fleet.stop()
    fleet.start_roles()
    becomes(lambda: len(mesos.stored()), 10)
