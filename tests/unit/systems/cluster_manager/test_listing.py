"""What cluster-manager's answers do to the roster."""

import json

import pytest

from bcs_sync.database.memory import ClusterMemory
from bcs_sync.fleet import providers
from bcs_sync.fleet.resolving import resolve
from bcs_sync.fleet.roster import Roster, fleet_of
from bcs_sync.report.notes import listing_notes
from bcs_sync.report.scope import Scope
from bcs_sync.settings.whole import Settings
from tests.support.gateway import DATABASE_FAILURE, REFUSALS, SAMPLES, TOKEN
from tests.support.targets import answer

ONE, TWO = "BCS-K8S-40001", "BCS-K8S-40002"
TARGETS = {"storage": {"urls": ["http://127.0.0.1:1"]}, "cmdb": {"url": "http://127.0.0.1:1", "api": "kube"}}


class Site:
    def __init__(self, gateway, tenants=(), exclude=(), biz_id=None, **settings):
        table = gateway.table | {"tenants": list(tenants), "exclude": list(exclude), "biz_id": biz_id}
        self.settings = Settings(cluster_manager=table, **TARGETS, **settings)
        self.roster = Roster()

    def ask(self):
        """The clusters that are then synced."""
        reply = providers.ask("cluster_manager", self.settings.cluster_manager, self.answer)
        self.roster = self.roster.with_answer("cluster_manager", reply)
        self.roster = self.roster.remembering(self.fleet.select())
        return {name: each.cluster for name, each in self.fleet.readers.items()}

    @property
    def fleet(self):
        return fleet_of(self.settings, self.roster)

    @property
    def answer(self):
        return self.roster.answer_of("cluster_manager")

    @property
    def departed(self):
        return self.roster.departed(self.fleet)

    @property
    def notes(self):
        return "\n".join(map(str, listing_notes(Scope(self.fleet), self.roster, "cluster_manager")))


@pytest.fixture
def site(gateway, tmp_path):
    """Two clusters are known."""
    gateway.add(ONE)
    gateway.add(TWO, is_shared=True)
    site = Site(gateway, state_dir=tmp_path / "state")
    assert site.ask().keys() == {ONE, TWO}
    return site


@pytest.mark.parametrize("step", [1, -1], ids=["in order", "reversed"])
def test_the_sample_gives_its_clusters_businesses_and_fields(gateway, step):
    sample = SAMPLES["list_clusters_response"]
    gateway.fault = lambda _: answer(**sample | {"data": sample["data"][::step]})
    clusters = (site := Site(gateway)).ask()
    assert {name: each.biz_id for name, each in clusters.items()} == {
        ONE: 7,
        TWO: 2,
        "BCS-K8S-25003": 7,
        "BCS-K8S-40004": None,
    }
    assert clusters[ONE].cmdb_fields == {
        "name": "arcade",
        "xid": "cls-example1",
        "vpc": "vpc-example1",
        "region": "south",
        "environment": "prod",
        "network_type": "overlay",
        "version": "1.28.3",
        "type": "INDEPENDENT_CLUSTER",
        "scheduling_engine": "k8s",
        "network": ["198.51.100.0/24", "203.0.113.0/24", "192.0.2.128/25"],
    }
    assert clusters[TWO].cmdb_fields["type"] == "SHARE_CLUSTER"
    assert (clusters[ONE].operator, clusters[TWO].operator) == ("operator-a", "platform")
    assert site.notes.splitlines() == [
        "BCS-K8S-25003: in the status CONNECT-FAILURE, says cluster-manager; synced all the same",
        "BCS-K8S-40004: virtual, and so without a business for CMDB, says cluster-manager; synced all the same",
        "BCS-K8S-40005: a federation, whose objects are its members', says cluster-manager; not synced",
    ]


@pytest.mark.parametrize(
    "status", ["INITIALIZATION", "CREATE-FAILURE", "IMPORT-FAILURE", "DELETING", "DELETE-FAILURE", "NEW", None]
)
def test_a_status_out_of_service_neither_starts_nor_stops_a_cluster(gateway, site, status):
    gateway.clusters[ONE]["status"] = status
    gateway.add("BCS-K8S-40003", status=status)
    assert site.ask().keys() == {ONE, TWO}


@pytest.mark.parametrize(
    "reply",
    [
        DATABASE_FAILURE,
        answer(code=0, result=True, data=[]),
        answer(code=0, result=True, data=None),
        *REFUSALS.values(),
    ],
)
def test_a_failed_or_empty_list_changes_nothing(gateway, site, reply):
    before = site.ask()
    gateway.fault = lambda _: reply
    assert site.ask() == before
    assert site.departed == []


@pytest.mark.parametrize("status", [400, 401, 403, 429, 503])
def test_the_gateways_refusal_is_named(gateway, site, status):
    gateway.fault = lambda _: REFUSALS[status]
    site.ask()
    assert f"refused by BCS's gateway with HTTP {status}" in str(site.answer.error)


def test_a_cluster_that_no_get_finds_stays(gateway, site):
    del gateway.clusters[ONE]
    assert site.ask().keys() == {ONE, TWO}
    assert f"{ONE}: missing from the list, but not known to be DELETED" in site.notes


def test_a_cluster_past_the_end_of_the_list_is_kept_current(gateway, site):
    gateway.unlisted.add(ONE)
    gateway.clusters[ONE]["businessID"] = "4"
    assert (site.ask()[ONE].biz_id, site.notes) == (4, "")


def test_a_deleted_cluster_departs_and_may_return(gateway, site):
    gateway.clusters[ONE]["status"] = "DELETED"
    assert (site.ask().keys(), site.departed) == ({TWO}, [ONE])
    gateway.clusters[ONE]["status"] = "RUNNING"
    assert (site.ask().keys(), site.departed) == ({ONE, TWO}, [])


def test_a_list_without_the_second_entry_leaves_a_cluster_shared(gateway, site):
    first_entries = [each | {"is_shared": False} for each in gateway.clusters.values()]
    listing = answer(code=0, result=True, data=first_entries)
    gateway.fault = lambda request: listing if request.path.endswith("/cluster") else DATABASE_FAILURE
    assert site.ask()[TWO].cmdb_fields["type"] == "SHARE_CLUSTER"


def test_a_cluster_can_stop_being_shared(gateway, site):
    gateway.clusters[TWO]["is_shared"] = False
    assert site.ask()[TWO].cmdb_fields["type"] == "INDEPENDENT_CLUSTER"


def test_an_empty_list_of_500_known_clusters_takes_a_bounded_number_of_gets(gateway):
    for number in range(500):
        gateway.add(f"BCS-K8S-{number}")
    (site := Site(gateway)).ask()
    gateway.clusters.clear()
    assert len(site.ask()) == 500
    assert len(gateway.paths("/cluster/")) == 100
    assert "and 495 more: missing from the list" in site.notes


def test_a_strange_entry_harms_only_itself(gateway, site):
    gateway.add("BCS-K8S-3", businessID="", clusterName=7, networkSettings=[])
    gateway.add("BCS-MESOS-4", engineType="mesos")
    gateway.add("../x")
    clusters = site.ask()
    assert clusters.keys() == {ONE, TWO, "BCS-K8S-3"}
    assert clusters["BCS-K8S-3"].biz_id is None
    assert "BCS-K8S-3: without a business" in site.notes


def test_the_clusters_outlast_redis_without_the_token(gateway, site):
    stored = {name: each.dumps() for name, each in site.roster.memories.items()}
    assert TOKEN not in str(stored)
    site.roster = Roster({name: ClusterMemory.decode(json.loads(each)) for name, each in stored.items()})
    gateway.clusters.clear()
    assert (site.ask().keys(), site.departed) == ({ONE, TWO}, [])


def test_a_retired_cluster_is_no_longer_asked_after(gateway, site):
    del gateway.clusters[ONE]
    site.roster = site.roster.with_memory(ONE, ClusterMemory.forgotten(1))
    assert (site.ask().keys(), gateway.paths("/cluster/")) == ({TWO}, [])


def test_defaults_apply_but_never_a_kubeconfig_or_a_known_business(gateway):
    gateway.add(ONE)
    defaults = {"extra_kinds": ["Ingress"], "kubeconfig": "other.yaml", "biz_id": 9}
    cluster = Site(gateway, defaults=defaults).ask()[ONE]
    assert (cluster.extra_kinds, cluster.kubeconfig, cluster.biz_id) == (["Ingress"], None, 3)


def test_a_table_overrides_keys_and_takes_the_rest_from_the_list(gateway):
    gateway.add(ONE)
    table = {"id": ONE.lower(), "biz_id": 4, "cmdb_fields": {"name": "ours"}}
    [cluster] = Site(gateway, clusters=[table]).ask().values()
    assert (cluster.id, cluster.biz_id, cluster.gateway.url) == (ONE, 4, gateway.url)
    assert (cluster.cmdb_fields["name"], cluster.cmdb_fields["region"]) == ("ours", "south")


def test_a_table_of_a_deleted_cluster_is_named(gateway):
    gateway.add(ONE)
    (site := Site(gateway, clusters=[{"id": ONE}])).ask()
    gateway.clusters[ONE]["status"] = "DELETED"
    site.ask()
    assert f"{ONE}: deleted, says cluster-manager; remove its [[clusters]] table" in site.notes


@pytest.mark.parametrize(
    ("name", "cause"), [(ONE, "cluster_manager.include and exclude leave it out"), (TWO, "cluster-manager lacks it")]
)
def test_a_table_that_names_cmdb_and_gets_no_business_is_named(gateway, name, cause):
    gateway.add(ONE)
    site = Site(gateway, exclude=[ONE], clusters=[{"id": name, "targets": ["cmdb", "storage"]}])
    assert site.notes == ""
    site.ask()
    assert site.notes == f"{name}: skips CMDB, since {cause}; give it a biz_id, or take cmdb out of its targets"


@pytest.mark.parametrize("keys", [{"targets": ["storage"]}, {"targets": ["cmdb"], "biz_id": 4}])
def test_an_unlisted_table_that_needs_no_business_from_the_list_is_not_named(gateway, keys):
    (site := Site(gateway, clusters=[{"id": ONE} | keys])).ask()
    assert site.notes == ""


@pytest.mark.parametrize("clusters", [[], [{"id": ONE}], [{"id": ONE, "targets": ["cmdb", "storage"]}]], ids=str)
def test_a_virtual_cluster_goes_to_storage_alone_whatever_business_the_others_get(gateway, clusters):
    gateway.add(ONE, clusterType="virtual")
    site = Site(gateway, biz_id=8, defaults={"biz_id": 9}, clusters=clusters)
    assert resolve(site.settings).installation.reader(site.ask()[ONE]).targets == ("storage",)


def test_a_virtual_cluster_without_storage_among_its_targets_is_not_called_synced(gateway):
    gateway.add(ONE, clusterType="virtual")
    (site := Site(gateway, defaults={"targets": ["cmdb"]})).ask()
    assert site.notes.endswith("says cluster-manager; not synced")


def test_a_federation_is_passed_over_with_a_note(gateway):
    gateway.add(ONE, clusterType="federation")
    assert (site := Site(gateway)).ask() == {}
    assert site.notes == f"{ONE}: a federation, whose objects are its members', says cluster-manager; not synced"


def test_a_federation_that_was_synced_departs_and_can_be_retired(gateway, site):
    gateway.clusters[ONE]["clusterType"] = "federation"
    assert (site.ask().keys(), site.departed) == ({TWO}, [ONE])


def test_a_federation_with_a_table_is_not_called_deleted(gateway):
    gateway.add(ONE, clusterType="federation")
    (site := Site(gateway, clusters=[{"id": ONE}])).ask()
    assert site.notes.endswith("its members', says cluster-manager; synced all the same")


class TestTenants:
    @pytest.fixture(autouse=True)
    def _two_tenants(self, gateway):
        gateway.add(ONE)
        gateway.add(TWO, is_shared=True)
        gateway.tenants = {ONE: "blue", TWO: "red"}

    def tenants(self, site):
        return {name: each.tenant_id for name, each in site.ask().items()}

    @pytest.mark.parametrize("named", [["blue", "red"], ["red", "blue", "red"]])
    def test_each_cluster_has_its_own_though_every_list_has_the_shared_ones(self, gateway, named):
        assert self.tenants(site := Site(gateway, named)) == gateway.tenants
        assert site.ask()[TWO].cmdb_fields["type"] == "SHARE_CLUSTER"

    def test_a_shared_cluster_of_another_is_passed_over(self, gateway):
        assert self.tenants(site := Site(gateway, ["blue"])) == {ONE: "blue"}
        assert f"{TWO}: of a tenant that cluster_manager.tenants does not name" in site.notes

    def test_a_missing_cluster_is_asked_after_in_its_own(self, gateway):
        (site := Site(gateway, ["blue", "red"])).ask()
        gateway.unlisted.add(TWO)
        gateway.clusters[ONE]["status"] = "DELETED"
        assert (self.tenants(site), site.notes) == ({TWO: "red"}, "")

    def test_a_cluster_stays_in_one_that_is_no_longer_named(self, gateway):
        (site := Site(gateway, ["blue", "red"])).ask()
        site.settings = Site(gateway, ["blue"]).settings
        assert self.tenants(site) == gateway.tenants

    def test_a_failed_list_names_its_tenant_and_changes_nothing(self, gateway):
        before = (site := Site(gateway, ["blue", "red"])).ask()
        gateway.fault = lambda request: request.headers["x-bk-tenant-id"] == "red" and DATABASE_FAILURE
        assert site.ask() == before
        assert str(site.answer.error).startswith("for the tenant red, ")

    def test_a_release_without_them_is_named(self, gateway):
        gateway.tenants.clear()
        assert (site := Site(gateway, ["blue", "red"])).ask() == {}
        assert "remove cluster_manager.tenants" in str(site.answer.error)
