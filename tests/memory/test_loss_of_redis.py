"""What a running fleet remembers once Redis has lost it, through the real commands."""

import json
import time

import pytest

from bcs_sync.audit import queue
from bcs_sync.audit.entries import Entry
from bcs_sync.database.probing import probe
from bcs_sync.fleet.resolving import resolve
from bcs_sync.model.findings import Finding
from bcs_sync.settings.whole import Settings
from tests.support.fleet import own_fleet
from tests.support.history import stored_entries
from tests.support.waiting import becomes, eventually
from workers.recorder import Recorder


def audit(fleet):
    return [each["action"] for each in json.loads(fleet.run("audit", "--json").stdout)]


def paused(fleet):
    clusters = json.loads(fleet.status("--json"))["clusters"]
    return {target["target"] for cluster in clusters for target in cluster["targets"] if target["paused"]}


def start(fleet):
    fleet.start_roles()
    fleet.settle()


def stop_and_empty_redis(fleet):
    fleet.stop()
    fleet.redis.flush()


def damage_the_database(fleet):
    for file in (fleet.folder / ".bcs-sync").glob("history.db-*"):
        file.unlink()
    (fleet.folder / ".bcs-sync/history.db").write_bytes(b"damaged" * 1000)


class TestSettingsThatChangedWhileRedisWasEmptied:
    @pytest.fixture(scope="class")
    @classmethod
    def fleet(cls, tmp_path_factory, zookeeper):
        with own_fleet(tmp_path_factory.mktemp("fleet"), zookeeper) as fleet:
            moved, departed = fleet.add_cluster(), fleet.add_cluster()
            moved.launch("shop", "web", 2)
            start(fleet)
            stop_and_empty_redis(fleet)
            fleet.status_when_empty = fleet.status()
            moved.settings["biz_id"], fleet.settings["cmdb"]["api"] = 4, None
            fleet.settings["clusters"].remove(departed.settings)
            fleet.cmdb.requests.clear()
            start(fleet)
            yield fleet

    def test_status_says_that_redis_was_emptied_before_any_role_is_back(self, fleet):
        assert "Redis was emptied" in fleet.status_when_empty
        assert "No role is running" not in fleet.status_when_empty

    def test_status_still_notes_it_once_they_are(self, fleet):
        assert Finding("redis-emptied") in fleet.findings()

    def test_pods_leave_the_former_business(self, fleet):
        becomes(lambda: [len(fleet.cmdb.pods(fleet.clusters[0].id, biz_id)) for biz_id in (3, 4)], [0, 2])

    def test_no_request_goes_to_the_other_api(self, fleet):
        assert fleet.cmdb.requests
        assert [each.path for each in fleet.cmdb.requests if "kube" in each.path] == []

    def test_a_retired_cluster_is_remembered_until_then_and_stays_retired(self, fleet):
        command = f"retire {fleet.clusters[1].id}"
        assert command in fleet.status()
        fleet.run(*command.split(), "--keep")
        fleet.redis.flush()
        fleet.settle()
        assert command not in fleet.status()
        assert "retire" in audit(fleet)


class TestADamagedDatabaseAndAnEmptiedRedis:
    @pytest.fixture(scope="class")
    @classmethod
    def fleet(cls, tmp_path_factory, zookeeper):
        with own_fleet(tmp_path_factory.mktemp("fleet"), zookeeper) as fleet:
            mesos = fleet.add_cluster()
            mesos.launch("shop", "web", 2)
            start(fleet)
            stop_and_empty_redis(fleet)
            damage_the_database(fleet)
            fleet.settings["cmdb"]["api"] = None
            fleet.storage.put(mesos.id, "taskgroup", "shop/surplus", {})
            mesos.launch("shop", "cart", 1)
            fleet.cmdb.requests.clear()
            fleet.start_roles()
            eventually(lambda: any("cart" in name for name in mesos.stored()))
            yield fleet

    def test_no_surplus_record_is_deleted(self, fleet):
        [outcome] = json.loads(fleet.run("reconcile", "--target", "storage", "--json", expect=None).stdout)
        assert outcome["delete"] == 0
        assert "shop/surplus" in fleet.clusters[0].stored()

    def test_a_target_whose_api_was_remembered_waits_and_says_why(self, fleet):
        eventually(lambda: "api-unknown" in fleet.status("--json"))
        assert [each.path for each in fleet.cmdb.requests if "/findmany/" not in each.path] == []

    def test_a_pause_works_and_says_that_it_is_not_safe_yet(self, fleet):
        assert "only in Redis" in fleet.run("pause", "--target", "cmdb").stderr
        assert paused(fleet) == {"cmdb"}

    def test_all_goes_on_once_the_file_is_deleted_on_purpose(self, fleet):
        (fleet.folder / ".bcs-sync/history.db").unlink()
        eventually(lambda: not fleet.found("history-down"))
        fleet.run("reconcile", "--target", "storage")
        eventually(lambda: "shop/surplus" not in fleet.clusters[0].stored())


def test_a_pause_and_a_resume_outlast_a_redis_that_is_emptied_at_once(fleet):
    fleet.add_cluster()
    fleet.run("pause")
    fleet.redis.flush()
    fleet.run("resume", "--target", "cmdb")
    fleet.redis.flush()
    assert audit(fleet) == ["pause", "pause", "resume"]
    fleet.start("worker", "--target", "control")
    becomes(lambda: paused(fleet), {"storage"})


def test_resume_says_that_it_ended_a_pause_that_redis_had_lost(fleet):
    fleet.add_cluster(targets=["storage"])
    fleet.run("pause")
    fleet.redis.flush()
    assert [each["changed"] for each in json.loads(fleet.run("resume", "--json").stdout)] == [True]


def test_an_audit_entry_outlasts_a_redis_that_is_emptied_while_the_recorder_waits_for_the_database(
    redis, tmp_path, monkeypatch
):
    settings = Settings(redis=redis.url, history={"url": f"sqlite:///{tmp_path}/later/history.db"})
    queue.add(settings.redis_servers, [entry := Entry(time=time.time(), actor="ana", origin="here", action="pause")])
    (recorder := Recorder(resolve(settings).installation)).record([])
    monkeypatch.setattr("workers.recorder.probe", lambda database: redis.flush() or probe(database))
    recorder.record([])
    (tmp_path / "later").mkdir()
    recorder.record([])
    assert stored_entries(settings) == [entry]


def test_a_pause_on_a_host_without_the_database_is_saved_by_the_recorder(fleet):
    fleet.add_cluster(targets=["storage"])
    fleet.start("worker", "--target", "control")
    eventually(lambda: fleet.run("audit", expect=None).returncode == 0)
    assert fleet.run("pause", BCS_SYNC_STATE_DIR="elsewhere").stderr == ""
    stop_and_empty_redis(fleet)
    assert not (fleet.folder / "elsewhere").exists()
    assert audit(fleet) == ["pause"]
    fleet.start("worker", "--target", "control")
    becomes(lambda: paused(fleet), {"storage"})
