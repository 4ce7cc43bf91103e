"""Changes that the fleet missed while it was stopped. One restart serves all tests, each with its own cluster."""

import json
from types import SimpleNamespace

import pytest

from bcs_sync.demo import samples
from tests.support.fleet import own_fleet


@pytest.fixture(scope="class", params=["Redis is kept", "Redis is emptied"])
def restarted(request, tmp_path_factory, zookeeper):
    with own_fleet(tmp_path_factory.mktemp("fleet"), zookeeper) as fleet:
        yield restart(fleet, keep_redis=request.param == "Redis is kept")


def restart(fleet, *, keep_redis):
    changed = fleet.add_cluster()
    gone, *_ = changed.launch("shop", "web", 40)
    changed.save("secret/shop/node", {"metadata": {"namespace": "shop", "name": "another-name"}})
    halved = {name: fleet.add_cluster() for name in ("held", "returning", "tidied", "approved")}
    lost = {mesos: mesos.launch("game", mesos.id, 40)[:20] for mesos in halved.values()}
    for mesos in lost:
        mesos.save("secret/game/only", {"metadata": {"namespace": "game", "name": "only"}})
    fleet.start_roles()
    fleet.settle()
    fleet.stop()

    changed.delete(f"application/shop/web/{gone}")
    changed.save_taskgroup(samples.taskgroup("shop", "web", 1, status="Lost"))
    for mesos, names in lost.items():
        mesos.delete("secret")
        for name in names:
            mesos.delete(f"application/game/{mesos.id}/{name}")
    if not keep_redis:
        fleet.redis.flush()
    fleet.storage.requests.clear()
    fleet.cmdb.requests.clear()
    fleet.start_roles()
    fleet.settle()
    return SimpleNamespace(changed=changed, **halved)


def bring_back(mesos, count):
    for index in range(count):
        mesos.save_taskgroup(samples.taskgroup("game", mesos.id, index))


class TestAfterARestart:
    def test_only_what_changed_meanwhile_is_written(self, restarted):
        mesos = restarted.changed
        assert sorted(write.method for write in mesos.writes()) == ["DELETE", "DELETE", "PUT", "PUT"]
        assert sorted(each["status"] for each in mesos.stored().values()) == ["Lost"] + ["Running"] * 38
        assert len(mesos.pods()) == 39

    def test_a_mass_deletion_is_held(self, restarted):
        assert restarted.held.writes() == []
        [held] = restarted.held.found("deletions-held", target="storage", kind="taskgroup", count=20)
        assert "20 of 40 would go" in str(held.values["reason"])

    def test_the_deletion_of_a_kind_whose_node_is_gone_is_held(self, restarted):
        mesos = restarted.held
        [held] = mesos.found("deletions-held", kind="secret", count=1)
        assert f"{mesos.root}/secret does not exist" in str(held.values["reason"])

    def test_diff_lists_the_held_deletions(self, restarted):
        rows = json.loads(restarted.held.run("diff", "--json", expect=1).stdout)
        assert [row["action"] for row in rows] == ["delete"] * 41

    def test_the_rest_stays_held_when_most_objects_come_back(self, restarted):
        bring_back(mesos := restarted.returning, 15)
        assert mesos.reconcile()["cmdb"]["held"] == {"taskgroup": 5}
        assert mesos.writes() == []

    def test_a_held_record_that_is_removed_by_hand_does_not_come_back(self, restarted):
        mesos = restarted.tidied
        mesos.fleet.storage.delete(mesos.id, "secret", "game/only")
        assert mesos.reconcile()["storage"]["held"] == {"taskgroup": 20}
        assert mesos.writes() == []

    def test_approval_deletes_only_what_is_still_gone(self, restarted):
        bring_back(mesos := restarted.approved, 15)
        mesos.reconcile()
        mesos.reconcile("--allow-deletes")
        assert (len(mesos.stored()), len(mesos.pods()), mesos.stored("secret")) == (35, 35, {})
        assert not mesos.found("deletions-held")
