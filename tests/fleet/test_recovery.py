"""Restarts, outages and the deletion guard, each with a fleet of its own."""

import json
import shutil
import threading

import pytest
from kazoo.security import OPEN_ACL_UNSAFE, make_digest_acl

from bcs_sync.demo import samples
from bcs_sync.demo.scheduler import Scheduler
from tests.support.waiting import becomes, eventually


def statuses(mesos):
    return sorted(each["status"] for each in mesos.stored().values())


@pytest.mark.parametrize("keep_redis", [True, False])
def test_a_restart_writes_only_what_changed_meanwhile_and_holds_a_mass_deletion(fleet, keep_redis):
    mesos, emptied = fleet.add_cluster(), fleet.add_cluster()
    gone, *_ = mesos.launch("shop", "web", 40)
    mesos.save("secret/shop/node", {"metadata": {"namespace": "shop", "name": "another-name"}})
    lost = emptied.launch("game", "lobby", 40)[:20]
    emptied.save("secret/game/only", {"metadata": {"namespace": "game", "name": "only"}})
    fleet.start_roles()
    fleet.settle()
    fleet.stop()

    mesos.delete(f"application/shop/web/{gone}")
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 1, status="Lost"))
    emptied.delete("secret")
    for name in lost:
        emptied.delete(f"application/game/lobby/{name}")
    if not keep_redis:
        fleet.redis.flush()
    fleet.storage.requests.clear()
    fleet.cmdb.requests.clear()
    fleet.start_roles()
    fleet.settle()
    assert sorted(write.method for write in mesos.writes()) == ["DELETE", "DELETE", "PUT", "PUT"]
    assert (statuses(mesos), len(mesos.pods())) == (["Lost"] + ["Running"] * 38, 39)

    assert emptied.writes() == []
    problems = emptied.problems()
    assert "storage: deletion of 20 taskgroup records is held: 20 of 40 would go" in problems
    assert f"deletion of 1 secret record is held: {emptied.root}/secret does not exist" in problems
    assert [row["action"] for row in json.loads(emptied.run("diff", "--json", expect=1).stdout)] == ["delete"] * 41

    for index in range(15):
        emptied.save_taskgroup(samples.taskgroup("game", "lobby", index))
    assert emptied.reconcile()["cmdb"]["held"] == {"taskgroup": 5}
    assert emptied.writes() == []
    if keep_redis:
        # A held record that someone removes by hand must not come back.
        fleet.storage.delete(emptied.id, "secret", "game/only")
        assert emptied.reconcile()["storage"]["held"] == {"taskgroup": 5}
        assert emptied.writes() == []
    fleet.run("reconcile", "--allow-deletes")
    fleet.settle()
    assert (len(emptied.stored()), len(emptied.pods()), emptied.stored("secret")) == (35, 35, {})
    assert "held" not in fleet.problems()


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
    assert f"{missing.id} and {foreign.id} hold deletions; approve one at a time with --cluster" in refusal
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


def test_zookeeper_restarts_and_is_then_rebuilt_empty(fleet, own_zookeeper):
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

    own_zookeeper.stop()
    shutil.rmtree(own_zookeeper.folder / "zookeeper")
    own_zookeeper.start()
    eventually(lambda: "deletion of 2 taskgroup records is held" in fleet.problems())
    restorer = Scheduler(own_zookeeper.address, mesos.root)
    restorer.launch("shop", "web", 3)
    restorer.close()
    becomes(lambda: statuses(mesos), ["Running"] * 3)
    assert "held" not in fleet.problems()
    assert [write.method for write in fleet.storage.writes(mesos.id)].count("DELETE") == 1


def test_redis_is_emptied_and_restarted_under_a_running_fleet(fleet):
    mesos = fleet.add_cluster()
    mesos.launch("shop", "web", 20)
    fleet.start_roles()
    fleet.settle()
    writes = len(mesos.writes())
    fleet.redis.flush()
    fleet.settle()
    assert len(mesos.writes()) == writes
    fleet.redis.stop()
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 0, status="Lost"))
    fleet.redis.start()
    fleet.settle()
    assert (statuses(mesos)[0], len(mesos.writes())) == ("Lost", writes + 2)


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


def test_digest_authentication_and_forbidden_nodes(fleet):
    allowed, refused = fleet.add_cluster(zookeeper_auth="bcs:hunter2"), fleet.add_cluster(zookeeper_auth="bcs:hunter3")
    for mesos in (allowed, refused):
        mesos.client.add_auth("digest", "bcs:hunter2")
        mesos.client.default_acl = [make_digest_acl("bcs", "hunter2", all=True)]
        mesos.launch("shop", mesos.id, 2)
        fleet.storage.put(mesos.id, "taskgroup", "shop/surplus", {})
    fleet.start_roles()
    allowed.settle()
    assert len(allowed.stored()) == 2
    eventually(lambda: f"forbids listing {refused.root}/application; check zookeeper_auth" in refused.problems())
    refused.run("reconcile", "--allow-deletes")
    assert "forbids" in refused.run("diff", expect=2).stderr
    assert refused.writes() == []

    application = f"{allowed.root}/application/shop/{allowed.id}"
    allowed.client.add_auth("digest", "admin:x")
    allowed.client.set_acls(application, [make_digest_acl("admin", "x", all=True)])
    fleet.stop()
    fleet.start_roles()
    eventually(lambda: f"application/shop/{allowed.id} is left as it is: the source forbids" in allowed.problems())
    assert "taskgroup could not be read" in allowed.run("reconcile", expect=1).stdout
    assert (len(allowed.stored()), len(allowed.stored("application")), len(allowed.pods())) == (2, 1, 2)
    allowed.client.set_acls(application, OPEN_ACL_UNSAFE)
    allowed.settle()
    assert "forbids" not in allowed.problems()
    assert "hunter" not in fleet.log() + fleet.problems()


def test_the_number_of_shards_changes_with_work_pending(fleet):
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
    assert "its watcher is set to 4 shards, not 3" in fleet.problems()
    fleet.stop()
    fleet.start_roles()
    becomes(lambda: len(mesos.stored()), 10)
