"""One fleet with nothing but [cluster_manager], and a real API server behind the gateway."""

import json
from contextlib import closing
from itertools import count

import pytest

from bcs_sync.fleet.providers import Answer
from bcs_sync.fleet.roster import Roster, update_roster
from bcs_sync.ledger import redis_client
from bcs_sync.settings.whole import Settings
from tests.support.fleet import ledger_of
from tests.support.gateway import DATABASE_FAILURE, TOKEN, FakeGateway
from tests.support.kube_fleet import ID, stored
from tests.support.kubernetes import pod, resource
from tests.support.ledger import all_bytes_in
from tests.support.waiting import becomes, eventually
from watcher.discovery import RosterWriter

_numbers = count()


class Site:
    def __init__(self, fleet, api):
        self.fleet, self.api, self.gateway = fleet, api, FakeGateway()
        self.token_file = fleet.folder / "token"
        self.token_file.write_text(TOKEN)
        fleet.use_kube_api().add_host("192.0.2.10")
        fleet.settings["cluster_manager"] = self.gateway.table | {"token": None, "token_file": "token"}
        fleet.settings["defaults"] = {"extra_kinds": ["ConfigMap"], "masks": [{"kind": "ConfigMap", "path": "data"}]}
        self.namespace = api.namespace()
        api.create(pod(self.namespace, "web", "node-a"))
        fleet.start("worker")
        fleet.start("beat")
        self.watcher = fleet.start("watch")
        becomes(fleet.problems, "")
        self.gateway.add(ID, api)
        # No command runs until both have it.
        eventually(lambda: "web" in fleet.cmdb.records("pod", self.namespace))
        eventually(lambda: "web" in stored(fleet, "Pod", self.namespace))
        fleet.settle()

    def notes(self):
        return "\n".join(json.loads(self.fleet.run("status", "--json", expect=None).stdout)["notes"])

    def synced_change(self):
        name = f"change-{next(_numbers)}"
        self.api.create(resource("v1", "ConfigMap", self.namespace, name) | {"data": {"a": "b"}})
        return eventually(lambda: stored(self.fleet, "ConfigMap", self.namespace).get(name))

    def deletions(self):
        return [each for each in (*self.fleet.storage.requests, *self.fleet.cmdb.requests) if each.method == "DELETE"]

    def await_listings(self, number=3):
        before = len(self.gateway.paths("/clustermanager/"))
        eventually(lambda: len(self.gateway.paths("/clustermanager/")) >= before + number)


@pytest.fixture(scope="module")
def running(module_fleet, api):
    site = Site(module_fleet, api)
    yield site
    module_fleet.stop()
    site.gateway.stop()


@pytest.fixture
def site(running):
    yield running
    running.gateway.fault = None
    running.gateway.add(ID, running.api)


def test_a_cluster_that_appears_reaches_storage_and_cmdb(site):
    fleet = site.fleet
    assert stored(fleet, "Pod", site.namespace).keys() == {"web"}
    assert fleet.cmdb.records("pod", site.namespace)["web"]["bk_biz_id"] == 3
    assert "data" not in site.synced_change()
    assert fleet.problems() == ""
    assert "it lists 1 clusters" in fleet.run("check").stdout
    assert "No differences" in fleet.run("diff").stdout


def test_a_resync_spares_a_guests_namespace_in_storage(site):
    fleet, annotations = site.fleet, {"io.tencent.bcs.projectcode": "red"}
    site.gateway.projects["red"] = "3"
    site.api.create(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "guest", "annotations": annotations}}
    )
    fleet.settle()
    before = len(fleet.storage.writes(ID))
    fleet.run("resync", "Namespace")
    written = {each.path.rpartition("/")[2] for each in fleet.storage.writes(ID)[before:]}
    assert ("guest" in written, site.namespace in written) == (False, True)


def test_a_change_of_the_clusters_fields_does_not_restart_its_reader(site):
    site.gateway.clusters[ID]["clusterName"] = "renamed"
    eventually(lambda: b"renamed" in ledger_of(site.fleet).get("bcs:roster"))
    site.await_listings()
    assert "its settings changed" not in site.fleet.log()


def test_a_rotated_token_is_taken_up_and_neither_is_kept(site):
    site.gateway.tokens.add(new := f"rotated-{TOKEN}")
    site.token_file.write_text(new)
    site.gateway.tokens.remove(TOKEN)
    site.fleet.run("reconcile")
    site.synced_change()
    eventually(lambda: site.gateway.requests[-1].headers["authorization"].endswith(new))
    becomes(site.fleet.problems, "")
    assert "its settings changed" not in site.fleet.log()
    everything = all_bytes_in(ledger_of(site.fleet))
    assert b"cls-example1" in everything
    assert TOKEN not in everything.decode(errors="replace") + site.fleet.log()


def test_a_watcher_that_restarts_on_a_failed_and_then_an_empty_list_goes_on_syncing(site):
    site.gateway.fault = lambda request: "/clustermanager/" in request.path and DATABASE_FAILURE
    site.watcher.terminate()
    site.watcher.wait(30)
    site.watcher = site.fleet.start("watch")
    site.synced_change()
    eventually(lambda: site.fleet.found("provider-down", provider="cluster-manager"))
    site.gateway.clusters.clear()
    site.gateway.fault = None
    eventually(lambda: "not known to be DELETED" in site.notes())
    site.synced_change()
    assert "retire" not in site.notes()
    assert "is still synced" in site.fleet.run("retire", ID, "--purge", expect=2).stderr
    assert site.deletions() == []


def test_a_deleted_cluster_is_offered_for_retirement(site):
    site.gateway.clusters[ID]["status"] = "DELETED"
    eventually(lambda: site.fleet.found("departed", cluster=ID))
    assert site.deletions() == []
    eventually(lambda: site.fleet.run("retire", ID, "--purge", expect=None).returncode == 0)
    assert stored(site.fleet, "Pod", site.namespace) == site.fleet.cmdb.records("pod") == {}


def test_a_watcher_puts_back_the_clusters_that_another_began_without(redis, gateway):
    gateway.add(ID)
    settings = Settings(redis=redis.url, cluster_manager=gateway.table | {"interval": 600})
    with closing(RosterWriter(lambda: settings)) as writer:
        eventually(lambda: writer.refresh().ids)
        redis_client.connect(settings.redis_servers).flushall()
        update_roster(
            settings.redis_servers,
            Roster(),
            lambda each, now: each.with_answer("cluster_manager", Answer({}, None, now + 1, [])),
        )
        assert writer.refresh().ids == [ID]
