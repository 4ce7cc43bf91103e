"""What 9174a28 stored opens whole."""

import json
import re
from contextlib import closing

import pytest

from tests.compatibility import stored
from tests.support.fleet import Fleet
from tests.support.servers import Redis
from tests.support.targets import storage_refusal
from tests.support.waiting import becomes, eventually


def recorded(name):
    return stored.recorded(f"9174a28/{name}")


def restore(fleet):
    fleet.settings["election"] = {"enabled": False}  # several fleets here have this cluster
    fleet.settings["cmdb"]["api"] = None  # as it was then
    mesos, outside = fleet.add_cluster(), recorded("outside")
    stored.restore_zookeeper(mesos, outside["zookeeper"])
    for kind, records in outside["storage"].items():
        for place, data in records.items():
            fleet.storage.put(mesos.id, kind, place, data)
    stored.restore_pods(fleet.cmdb, outside["cmdb"])
    fleet.storage.fault = lambda request: request.method == "PUT" and "refused" in request.path and storage_refusal()
    stored.restore_redis(fleet.redis.url, recorded("redis"), "utf-8")
    return mesos


def counts(status):
    [cluster] = status["clusters"]
    names = ("target", "paused", "records", "pending", "failed", "held")
    return cluster["objects"], [[target[name] for name in names] for target in cluster["targets"]]


def recorded_counts():
    """The release counted the 12 missing secrets among the objects."""
    objects, targets = counts(recorded("status"))
    return objects - 12, targets


def status_of(fleet):
    return json.loads(fleet.run("status", "--json", expect=1).stdout)


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory, zookeeper):
    """Today's fleet, started on what the release left."""
    folder = tmp_path_factory.mktemp("upgraded")
    redis = Redis(folder / "redis").start()
    with closing(Fleet(folder, zookeeper, redis)) as fleet:
        fleet.settings["metrics"] = {"listen": fleet.metrics_port, "upstream_names": True}
        fleet.settings["flower"]["basic_auth"] = "ops:secret"
        mesos = restore(fleet)
        fleet.start("up")
        eventually(lambda: stored.reconciles(fleet, "--cluster", mesos.id))
        yield fleet
    redis.stop()


def test_a_busy_ledger_reads_as_it_did_before_any_role_starts(fleet):
    restore(fleet)
    assert counts(status_of(fleet)) == recorded_counts()


def test_pending_failed_held_and_paused_entries_outlast_an_upgrade(upgraded):
    becomes(lambda: counts(status_of(upgraded)), recorded_counts())


def test_an_upgrade_rewrites_no_record(upgraded):
    assert [each.path for each in upgraded.clusters[0].writes() if "refused" not in each.path] == []


def test_the_roster_still_knows_a_departed_cluster(upgraded):
    assert recorded("status")["notes"][0] in status_of(upgraded)["notes"]


def test_status_keeps_its_fields(upgraded):
    def fields(status):
        [cluster] = status["clusters"]
        parts = (status, cluster, cluster["newest_change"], cluster["targets"][0], status["processes"][0])
        return {(number, name) for number, part in enumerate(parts) for name in part}

    assert fields(recorded("status")) - fields(status_of(upgraded)) == set()


def test_metrics_keep_their_names_and_labels(upgraded):
    lines = re.findall(r"^(\w+)(?:\{(.*)\})? ", eventually(upgraded.metrics).text, re.MULTILINE)
    today = {name: sorted(set(re.findall(r'(\w+)="', labels))) for name, labels in lines}
    assert {name: today.get(name) for name in recorded("metrics")} == recorded("metrics")


@pytest.mark.parametrize(("path", "status"), [("/metrics", 200), ("/healthz", 503), ("/livez", 200)])
def test_the_metrics_role_keeps_its_route(upgraded, path, status):
    becomes(lambda: getattr(upgraded.metrics(path), "status_code", None), status)


@pytest.mark.parametrize("path", ["/sync", "/sync/state", "/sync/page.js", "/sync/page.css", "/api/task/types"])
def test_flower_keeps_its_route(upgraded, path):
    becomes(lambda: getattr(upgraded.flower(path, auth=("ops", "secret")), "status_code", None), 200)


def test_what_waited_under_the_release_is_written_after_a_resume(fleet):
    mesos = restore(fleet)
    fleet.start_roles()
    fleet.run("resume")
    becomes(lambda: sorted(pod["bk_pod_status"] for pod in mesos.pods().values()), ["Lost", "Running"])


def state_dir_with(fleet, name):
    stored.restore_state_dir(fleet, stored.HERE / "9174a28" / name)
    fleet.settings["redis"] = None


def test_the_roster_file_still_names_a_departed_clusters_targets_and_business(fleet):
    state_dir_with(fleet, "roster.json")
    fleet.settings["cmdb"]["api"] = None
    fleet.cmdb.add("BCS-MESOS-10001", "shop/web")
    lines = fleet.run("retire", "BCS-MESOS-10001").stdout.splitlines()
    assert lines[:2] == ["BCS-MESOS-10001 cmdb: 1 record", "BCS-MESOS-10001 storage: 0 records"]


def test_the_embedded_store_keeps_its_records(fleet):
    state_dir_with(fleet, "store.sqlite")
    fleet.settings |= {"storage": None, "cmdb": None}
    fleet.add_cluster(dry_run=True)
    fleet.start("up")
    rows = eventually(lambda: fleet.run("diff", "--json", expect=1).stdout)
    assert [row["kind"] for row in json.loads(rows)] == ["application", "secret", "taskgroup"]
