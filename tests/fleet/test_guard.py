"""The deletion guard, at its edges. `test_restarting.py` and `test_recovery.py` have the usual cases."""

import json

import pytest

from bcs_sync.demo import samples
from tests.support.waiting import becomes, eventually


def deletions(mesos):
    return [write for write in mesos.writes() if write.method == "DELETE"]


@pytest.mark.parametrize("keep_redis", [True, False])
def test_keys_that_were_pending_are_held_like_any_others(fleet, keep_redis):
    half_restored, emptied = clusters = fleet.add_cluster(), fleet.add_cluster()
    names = {mesos: mesos.launch("shop", mesos.id, 30) for mesos in clusters}
    worker, _ = fleet.start("worker"), fleet.start("watch")
    fleet.settle()
    worker.terminate()
    worker.wait()
    for mesos in clusters:
        for index in range(30):
            mesos.save_taskgroup(samples.taskgroup("shop", mesos.id, index, status="Lost"))
    eventually(lambda: fleet.run("wait", "--timeout", "0", expect=1).stderr.count("30 pending") == 4)
    fleet.stop()

    for name in names[half_restored][:15]:
        half_restored.delete(f"application/shop/{half_restored.id}/{name}")
    emptied.delete("")
    if not keep_redis:
        fleet.redis.flush()
    fleet.start_roles()
    fleet.settle()
    fleet.run("reconcile")
    assert deletions(half_restored) + deletions(emptied) == []
    # A worker that starts before the watcher may rightly write the others too.
    assert {half_restored.stored()[f"shop/{name}"]["status"] for name in names[half_restored][15:]} == {"Lost"}
    assert half_restored.found("deletions-held", target="cmdb", kind="taskgroup", count=15)
    assert emptied.found("deletions-held", target="storage", kind="taskgroup", count=30)

    half_restored.reconcile("--allow-deletes")
    assert [(len(mesos.stored()), len(mesos.pods())) for mesos in clusters] == [(15, 15), (30, 30)]


def test_thresholds_of_zero_hold_every_inferred_deletion_and_no_witnessed_one(fleet):
    fleet.settings["guard"] = {"max_count": 0, "max_percent": 0, "live_percent": 100}
    mesos = fleet.add_cluster(targets=["storage"])
    mesos.launch("shop", "web", 40)
    mesos.launch("shop", "cart", 2)
    fleet.storage.put(mesos.id, "taskgroup", "shop/shown", {})
    fleet.start_roles()
    fleet.settle()
    assert "--allow-deletes --target storage --reviewed " in mesos.problems()

    mesos.delete("application/shop/web")
    becomes(lambda: len(mesos.stored()), 3)

    fleet.storage.put(mesos.id, "taskgroup", "shop/later", {})
    assert mesos.reconcile()["storage"]["held"] == {"taskgroup": 2}
    refusal = mesos.run("reconcile", "--allow-deletes", "--at-most", "1", expect=2).stderr
    assert "now holds 2 deletions, more than the 1 approved; nothing was deleted" in refusal

    fleet.storage.put(mesos.id, "taskgroup", "shop/never-shown", {})
    assert mesos.reconcile("--allow-deletes", "--at-most", "2")["storage"]["held"] == {"taskgroup": 1}
    assert [name for name in mesos.stored() if "cart" not in name] == ["shop/never-shown"]


def is_held_by_the_brake(mesos):
    return any("shrank from 40 to " in str(each.values["reason"]) for each in mesos.found("deletions-held"))


def test_a_live_mass_deletion_stays_held_through_a_restart_with_an_empty_redis_until_approved(fleet):
    # The guard alone would let every one of them go.
    fleet.settings["guard"] = {"max_percent": 100}
    mesos = fleet.add_cluster(targets=["storage"])
    mesos.launch("shop", "web", 40)
    fleet.start_roles()
    fleet.settle()
    mesos.delete("application/shop/web")
    eventually(lambda: is_held_by_the_brake(mesos))
    mesos.launch("shop", "cart", 1)
    mesos.reconcile()
    kept = set(mesos.stored())
    assert len(kept) > 30
    assert any("cart" in name for name in kept)

    fleet.run("pause")
    fleet.stop()
    fleet.redis.flush()
    fleet.start_roles()
    eventually(lambda: is_held_by_the_brake(mesos))
    assert "storage: resumed" in fleet.run("resume").stdout
    mesos.reconcile()
    assert set(mesos.stored()) == kept

    mesos.reconcile("--allow-deletes", "--at-most", str(len(kept)))  # less the cart, and with their application
    assert (len(mesos.stored()), mesos.found("deletions-held")) == (1, [])
    [entry] = json.loads(fleet.run("audit", "--action", "approve", "--json").stdout)
    assert entry["details"]["deleted"] == sorted(
        ["application/shop/web", *(f"taskgroup/{name}" for name in kept - set(mesos.stored()))]
    )
