"""Two real API servers that take the same login, behind one address."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from bcs_sync.api.errors import SourceLost
from bcs_sync.settings.clusters import ConfiguredCluster
from bcs_sync.systems.kubernetes.identity import signature_of
from tests.faults.proxy import Proxy
from tests.support import kubernetes as k8s
from tests.support.balancers import ConnectionBalancer
from tests.support.gateway import TOKEN, FakeGateway
from tests.support.kube_fleet import ID, limited_token, stored
from tests.support.kube_reader import Reader
from tests.support.kube_tasks import ask
from tests.support.servers import Etcd
from tests.support.waiting import becomes, eventually
from watcher import Informer


def uid_of(api):
    return api.call("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"]


@pytest.fixture(scope="module")
def stranger(api, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stranger")
    etcd = Etcd(folder / "etcd").start()
    server = k8s.ApiServer(folder / "api", etcd, authority=api.authority).start()
    for each, name in ((api, "ours"), (server, "theirs")):
        each.create(k8s.resource("v1", "Secret", "default", name))
    yield server
    server.stop()
    etcd.stop()


@pytest.fixture
def address(api):
    yield (proxy := Proxy(api.port))
    proxy.stop()


def add_cluster(fleet, kubeconfig, **settings):
    cluster = {"id": ID, "source": "kubernetes", "kubeconfig": kubeconfig, "kinds": ["Secret"], "targets": ["storage"]}
    fleet.settings["clusters"].append(cluster | settings)


def only_cluster(fleet):
    return json.loads(fleet.run("status", "--json", expect=1).stdout)["clusters"][0]


def test_nothing_is_written_while_a_stranger_answers_even_after_redis_is_lost_until_it_is_trusted(
    fleet, api, stranger, address
):
    add_cluster(fleet, api.kubeconfig(fleet.folder / "kubeconfig", port=address.port))
    fleet.start_roles()
    fleet.settle()
    writes = len(fleet.storage.writes(ID))
    with address.cut():
        address.upstream_port = stranger.port
    eventually(lambda: f"`bcs-sync trust {ID}`" in fleet.problems())
    eventually(lambda: only_cluster(fleet)["targets"][0]["staleness_seconds"] > 2)
    assert not only_cluster(fleet)["healthy"]

    fleet.stop()
    fleet.redis.flush()
    assert f"the identity is {uid_of(stranger)}, and should be {uid_of(api)}" in fleet.run("check", expect=1).stdout
    fleet.start_roles()
    eventually(lambda: f"`bcs-sync trust {ID}`" in fleet.problems())
    assert len(fleet.storage.writes(ID)) == writes
    assert "theirs" in fleet.run("diff", expect=1).stdout

    assert f"its identity is now {uid_of(stranger)}" in fleet.run("trust", ID.lower(), "--reason", "new").stdout
    [entry] = json.loads(fleet.run("audit", "--json").stdout)
    assert (entry["action"], entry["cluster"], entry["reason"]) == ("trust", ID, "new")
    assert uid_of(stranger) in entry["details"]["summary"]
    becomes(lambda: set(stored(fleet, "Secret", "default")), {"theirs"})
    assert "no other cluster answers" in fleet.run("trust", ID).stdout


def test_a_client_certificate_that_ends_soon_is_noted_until_it_is_replaced(fleet, api):
    def issue(days):
        end = datetime.now(UTC) + timedelta(days=days)
        issued = api.authority.issue_cert("admin", common_name="a", organization_name="system:masters", not_after=end)
        issued.private_key_and_cert_chain_pem.write_to_path(fleet.folder / "client.pem")

    issue(days=5)
    user = {"client-certificate": "client.pem", "client-key": "client.pem"}
    add_cluster(fleet, api.kubeconfig(fleet.folder / "kubeconfig", **user))
    assert f"{ID}: client-certificate" in fleet.run("check").stdout
    fleet.start("up")
    fleet.settle()
    eventually(lambda: fleet.found("expiring.soon", cluster=ID) and not fleet.problems())
    issue(days=365)
    eventually(lambda: not fleet.found("expiring"))


class TestANewFleetWhoseKubeconfigsLeadToAStranger:
    """Storage has our cluster's records under two ids. CMDB has none."""

    IDS = (ID, "BCS-K8S-40002")

    @pytest.fixture(scope="class")
    @classmethod
    def fleet(cls, class_fleet, api, stranger):
        fleet = class_fleet
        fleet.use_kube_api()
        for cluster in cls.IDS:
            kubeconfig = stranger.kubeconfig(fleet.folder / cluster)
            fleet.settings["clusters"].append(
                {"id": cluster, "source": "kubernetes", "kubeconfig": kubeconfig, "biz_id": 3}
                | {"kinds": ["Namespace", "Node", "Secret"]}
            )
            for kind, path in (("Namespace", "namespaces/default"), ("Node", "nodes/node-a")):
                value = api.call("GET", f"/api/v1/{path}")
                fleet.storage.put(cluster, kind, f"/{value['metadata']['name']}", value)
        return fleet

    def test_check_fails_before_the_first_start(self, fleet):
        assert "storage has the records of another cluster" in fleet.run("check", expect=1).stdout

    def test_diff_says_so_before_the_first_start(self, fleet):
        assert "storage has the records of another cluster" in fleet.run("diff", expect=1).stdout

    def test_nothing_is_written_to_any_target(self, fleet):
        fleet.start_roles()
        eventually(lambda: {each.cluster for each in fleet.found("other-cluster")} == set(self.IDS))
        assert "another cluster" in fleet.run("reconcile", "--target", "cmdb", expect=1).stderr
        assert [each for each in fleet.storage.requests if each.method != "GET"] == fleet.cmdb.writes() == []

    def test_an_emptied_redis_does_not_make_the_stranger_trusted(self, fleet):
        fleet.redis.flush()
        eventually(lambda: {each.cluster for each in fleet.found("other-cluster")} == set(self.IDS))
        assert fleet.storage.writes(ID) == fleet.cmdb.writes() == []

    def test_the_right_kubeconfig_needs_no_trust(self, fleet, api):
        api.kubeconfig(fleet.folder / "right")
        fleet.settings["clusters"][0]["kubeconfig"] = "right"
        fleet.settle("--cluster", ID)
        assert set(stored(fleet, "Secret", "default")) == {"ours"}
        assert [each for each in fleet.storage.writes(ID) if each.method == "DELETE"] == []

    def test_trust_accepts_a_rebuilt_cluster(self, fleet):
        fleet.run("trust", self.IDS[1])
        becomes(lambda: list(fleet.storage.records(self.IDS[1], "Secret")), ["default/theirs"])


class TestADryRunWhoseKubeconfigLeadsToAStranger:
    """Storage has our cluster's records, and is down at first."""

    @pytest.fixture(scope="class")
    @classmethod
    def fleet(cls, class_fleet, api, stranger):
        fleet = class_fleet
        add_cluster(fleet, stranger.kubeconfig(fleet.folder / "theirs"), kinds=["Namespace", "Secret"], dry_run=True)
        fleet.storage.put(ID, "Namespace", "/default", api.call("GET", "/api/v1/namespaces/default"))
        fleet.storage.stop()
        fleet.start_roles()
        eventually(lambda: fleet.found("target-down"))
        fleet.storage.start()
        eventually(lambda: fleet.found("other-cluster"))
        return fleet

    def test_status_no_longer_says_that_storage_is_down(self, fleet):
        assert not fleet.found("target-down")

    def test_the_right_kubeconfig_needs_no_trust(self, fleet, api):
        fleet.settings["clusters"][0] |= {"kubeconfig": api.kubeconfig(fleet.folder / "ours"), "dry_run": False}
        fleet.settle()
        becomes(lambda: set(stored(fleet, "Secret", "default")), {"ours"})


def test_a_renewed_watch_delivers_nothing_of_a_stranger(api, stranger, address, tmp_path):
    kubeconfig = api.kubeconfig(tmp_path / "kubeconfig", port=address.port)
    with closing(Reader(ConfiguredCluster(id=ID, source="kubernetes", kubeconfig=kubeconfig), {"Secret"})) as reader:
        assert reader.snapshot().last.identity == uid_of(api)
        for index in range(30):  # so that it has events beyond our version
            stranger.create(k8s.resource("v1", "Secret", "kube-public", f"theirs-{index}"))
        with address.cut():
            address.upstream_port = stranger.port
        with pytest.raises(SourceLost):
            reader.until(lambda: any("theirs" in key for key in reader.objects))


def test_nothing_is_written_while_new_connections_go_to_two_clusters_in_turn(fleet, api, stranger, request):
    gateways = FakeGateway(), FakeGateway()  # these speak only HTTP/1.1
    for gateway, server in zip(gateways, (api, stranger), strict=True):
        request.addfinalizer(gateway.stop)
        gateway.add(ID, server)
    request.addfinalizer((balancer := ConnectionBalancer(gateways[0].port)).stop)
    [config] = k8s.case("two-clusters-one-address")
    config["clusters"][0]["cluster"]["server"] = f"http://{balancer.address}/clusters/{ID}"
    config["users"][0]["user"]["token"] = TOKEN
    (fleet.folder / "kubeconfig").write_text(yaml.safe_dump(config))
    add_cluster(fleet, "kubeconfig", kinds=["Secret", "Namespace", "Service"], events=True)
    fleet.start("worker")
    watcher = fleet.start("watch")
    fleet.settle()
    watcher.terminate()
    watcher.wait(30)
    writes = fleet.storage.writes(ID)
    balancer.lead_to(*(each.port for each in gateways))
    fleet.start("watch")
    eventually(lambda: len(gateways[1].requests) > 3)
    eventually(lambda: all(each in fleet.problems() for each in ("the identity", uid_of(stranger))))
    assert fleet.storage.writes(ID) == writes
    balancer.lead_to(gateways[0].port)
    fleet.settle()
    assert fleet.storage.writes(ID) == writes


def test_lists_and_watches_of_one_cluster_have_one_signature_that_the_other_lacks(api, stranger, tmp_path):
    def signature(server, query):
        cluster = ConfiguredCluster(id=ID, source="kubernetes", kubeconfig=server.kubeconfig(tmp_path / "kubeconfig"))
        return signature_of(ask(cluster, lambda client: client.open(f"/api/v1/nodes?{query}", {}, 30)))

    assert signature(api, "limit=1") == signature(api, "watch=1") not in ("", signature(stranger, "watch=1"))


def test_an_informer_keeps_its_cache_while_a_stranger_answers(api, stranger, address, tmp_path):
    kubeconfig = api.kubeconfig(tmp_path / "kubeconfig", port=address.port)
    with Informer.kubernetes(kubeconfig, "Secret", namespaces=["default"]) as informer:
        assert informer.wait_for_sync()
        with address.cut():
            address.upstream_port = stranger.port
        eventually(lambda: "another cluster answers" in (informer.problem or ""))
        assert [each.name for each in informer.list()] == ["ours"]


class TestAFleetWithAPinAndTwins:
    @pytest.fixture(scope="class")
    @classmethod
    def status(cls, class_fleet, api, stranger):
        fleet = class_fleet
        ours = api.kubeconfig(fleet.folder / "ours")
        limited = api.kubeconfig(fleet.folder / "limited", token=limited_token(api, namespace := api.namespace()))
        add_cluster(fleet, ours, id="twin-1", cluster_uid=f" {uid_of(api).upper()} ")
        add_cluster(fleet, ours, id="twin-2")
        add_cluster(fleet, stranger.kubeconfig(fleet.folder / "theirs"), id="pinned", cluster_uid=uid_of(api))
        add_cluster(fleet, limited, id="limited", namespaces=[namespace])
        add_cluster(fleet, limited, id="limited-pinned", namespaces=[namespace], cluster_uid=uid_of(stranger))
        fleet.start_roles()
        for cluster in ("twin-1", "twin-2", "limited"):
            fleet.settle("--cluster", cluster)
        eventually(lambda: fleet.problems().count("cluster_uid") == 2)
        return json.loads(fleet.run("status", "--json", expect=1).stdout)

    def test_two_ids_with_one_identity_are_noted(self, status):
        assert any(note.startswith("twin-1, twin-2 are the same cluster") for note in status["notes"])

    def test_a_pin_refuses_a_stranger_at_first_sight(self, status, class_fleet):
        assert any(each.startswith("pinned: another cluster answers") for each in status["problems"])
        assert class_fleet.storage.writes("pinned") == []

    def test_trust_does_not_override_a_pin(self, status, class_fleet):
        assert "change its cluster_uid" in class_fleet.run("trust", "pinned", expect=2).stderr

    def test_check_says_that_a_limited_account_has_no_protection(self, status, class_fleet):
        assert "at its address is off" in class_fleet.run("check", "--cluster", "limited", expect=1).stdout

    def test_a_pin_that_cannot_be_checked_is_a_problem(self, status):
        assert any(each.startswith("limited-pinned: cluster_uid cannot be checked") for each in status["problems"])
