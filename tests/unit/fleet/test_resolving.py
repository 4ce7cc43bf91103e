"""What the settings, the listings and the clusters' memories compile to."""

from dataclasses import replace

import pytest
from pydantic import field_validator

from bcs_sync.api import Cluster
from bcs_sync.database.memory import ClusterMemory
from bcs_sync.errors import SyncError
from bcs_sync.fleet.changes import changes
from bcs_sync.fleet.resolving import resolve
from bcs_sync.settings import plugins
from bcs_sync.settings.clusters import cluster_type
from bcs_sync.settings.idle import idle_settings
from bcs_sync.settings.loading import require_work
from bcs_sync.settings.whole import Settings
from tests.plugins.broken import SECRET

URL = "http://127.0.0.1:1"
GOOD, BAD = "BCS-K8S-1", "BCS-K8S-2"
MANAGER = {"url": URL, "token": "t"}


def settings_with(*ids, **tables):
    clusters = [{"id": each, "source": "kubernetes", "biz_id": 4} for each in ids]
    return Settings(**{"storage": {"urls": [URL]}, "cmdb": {"url": URL}, "clusters": clusters} | tables)


def listing(*ids, biz_id=4):
    return {"cluster_manager": {each: {"biz_id": biz_id} for each in ids}}


def test_a_cluster_has_a_route_to_each_target_that_takes_it():
    fleet = resolve(settings_with(GOOD, cluster_manager=MANAGER), listing(BAD, biz_id=None))
    assert list(fleet.routes) == [(GOOD, "storage"), (GOOD, "cmdb"), (BAD, "storage")]
    assert [fleet.routes[GOOD, each].variant for each in ("storage", "cmdb")] == ["storage", "cmdb.kube"]


def test_a_provider_is_awaited_until_it_has_answered():
    settings = settings_with(cluster_manager=MANAGER)
    assert (resolve(settings).unlisted, resolve(settings, listing()).unlisted) == (["cluster_manager"], [])


def test_a_cluster_gets_its_former_businesses_and_found_kinds():
    memory = ClusterMemory(found_kinds={"Nest": "example.com/v1"}, businesses=[3, 4])
    cluster = resolve(settings_with(GOOD), {}, {GOOD: memory}).readers[GOOD].cluster
    assert (cluster.former_biz_ids, cluster.found_kinds) == ([3], memory.found_kinds)


def test_a_route_that_has_not_changed_is_the_same_object():
    old = resolve(settings_with(GOOD, cluster_manager=MANAGER), listing(BAD))
    new = resolve(settings_with(GOOD, cluster_manager=MANAGER), listing(BAD, biz_id=5), previous=old)
    assert [new.routes[each, "cmdb"] is old.routes[each, "cmdb"] for each in (GOOD, BAD)] == [True, False]


def test_a_listed_cluster_with_a_wrong_key_is_refused():
    fleet = resolve(settings_with(cluster_manager=MANAGER), listing(BAD, biz_id="many"))
    assert fleet.refused[BAD].code == "cluster-refused.listed"
    assert fleet.refused[BAD].values["cause"].values["place"] == "biz_id"


def raising_for_one(answer):
    def hook(cluster):
        if cluster.id == BAD:
            raise KeyError(SECRET)
        return answer

    return hook


class Touchy(Cluster):
    @field_validator("id")
    @classmethod
    def _look_up(cls, name):
        return {GOOD: GOOD}.get(name) or {}[SECRET]


FAULTS = {
    "accepts": (plugins.TARGETS, "storage", {"accepts": raising_for_one(True)}),
    "a target's kinds": (plugins.TARGETS, "storage", {"kinds": raising_for_one(["Pod"])}),
    "takes_log": (plugins.TARGETS, "storage", {"takes_log": raising_for_one(False)}),
    "a source's kinds": (plugins.SOURCES, "kubernetes", {"kinds": raising_for_one(["Pod"])}),
    "a validator": (plugins.SOURCES, "kubernetes", {"cluster": Touchy}),
}


class TestAPluginThatRaisesForOneCluster:
    @pytest.fixture(autouse=True, params=FAULTS)
    def _fault(self, request, monkeypatch):
        group, name, members = FAULTS[request.param]
        monkeypatch.setitem(group._loaded, name, plugins._checked(name, replace(group.load(name), **members)))
        cluster_type.cache_clear()
        yield
        cluster_type.cache_clear()

    @pytest.fixture(params=["written", "listed"])
    def fleet(self, request):
        if request.param == "written":
            return resolve(require_work(settings_with(BAD, GOOD)))
        return resolve(settings_with(cluster_manager=MANAGER), listing(BAD, GOOD))

    def test_only_that_cluster_is_refused(self, fleet):
        assert list(fleet.refused) == [BAD]
        assert [route.pair for route in fleet.select("BCS-*")] == [(GOOD, "storage"), (GOOD, "cmdb")]

    def test_the_refusal_names_the_fault_without_its_text(self, fleet):
        assert "KeyError at test_resolving.py" in str(fleet.refused[BAD])
        assert SECRET not in str(fleet.refused[BAD])

    def test_it_has_not_left_the_fleet(self, fleet):
        assert BAD in fleet.ids

    def test_a_reload_stops_its_reader_and_does_not_call_it_removed(self, fleet):
        running = replace(fleet, readers={**fleet.readers, BAD: fleet.readers[GOOD]}, refused={})
        found = changes(running, fleet)
        assert (found.readers, str(found.summary)) == ({BAD}, f"refused {BAD}")

    def test_a_command_for_it_gets_the_refusal(self, fleet):
        with pytest.raises(SyncError) as error:
            fleet.select(BAD.lower())
        assert error.value.args == (fleet.refused[BAD],)

    def test_the_notes_on_the_other_clusters_keep_their_places(self):
        clusters = [{"id": BAD, "source": "kubernetes"}, {"id": GOOD, "source": "kubernetes", "cloud_id": 1}]
        assert [each.values["place"] for each in idle_settings(Settings(clusters=clusters))] == ["clusters[1].cloud_id"]

    def test_settings_with_no_other_cluster_are_refused_with_the_fault(self):
        with pytest.raises(SyncError, match="KeyError at test_resolving"):
            require_work(settings_with(BAD))
