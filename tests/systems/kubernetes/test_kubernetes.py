"""A real API server as the source, into storage and CMDB's kube API."""

import json
import shutil
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from bcs_sync.api.errors import TargetError
from bcs_sync.fleet.sources import open_source, read_once
from bcs_sync.net.http import BadStatus
from bcs_sync.settings.clusters import ConfiguredCluster
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.kubernetes import lists
from tests.faults.proxy import Proxy
from tests.support import ROOT
from tests.support import kubernetes as k8s
from tests.support.kube_fleet import ID, add_cluster, stored
from tests.support.kube_tasks import ask, probe
from tests.support.routes import reader_spec
from tests.support.waiting import becomes, eventually

pytestmark = pytest.mark.long


def deploy(api):
    """Fills a new namespace."""
    name = api.namespace()
    web = k8s.workload("Deployment", name, "web")
    replicas = k8s.workload("ReplicaSet", name, "any-name", owner=web)
    owned, bare = k8s.pod(name, "web-1", "node-a", owner=replicas), k8s.pod(name, "bare", "node-a")
    config = k8s.resource("v1", "ConfigMap", name, "app") | {"data": {"pass.word": "hunter2", "mode": "live"}}
    for value in (
        web,
        replicas,
        config,
        k8s.resource("v1", "Secret", name, "key"),
        k8s.pod(name, "new", ""),
        owned,
        bare,
    ):
        api.create(value)
    return SimpleNamespace(name=name, web=web, replicas=replicas, owned=owned, bare=bare)


def owners(fleet, namespace):
    return {name: pod["ref"]["name"] for name, pod in fleet.cmdb.records("pod", namespace).items()}


def arrived(fleet, shop):
    becomes(lambda: owners(fleet, shop.name), {"web-1": "web", "bare": "pods"})
    fleet.settle()
    return shop


class TestARunningFleet:
    @pytest.fixture(scope="class")
    @classmethod
    def fleet(cls, class_fleet, api):
        masks = [{"kind": "configmap", "path": "data.pass.word"}]
        add_cluster(
            class_fleet, api.kubeconfig(class_fleet.folder / "prod.yaml"), extra_kinds=["ConfigMap"], masks=masks
        )
        return class_fleet

    @pytest.fixture(scope="class")
    @classmethod
    def listed(cls, fleet, api):
        """It was there before the fleet, and stays as it is."""
        shop = deploy(api)
        fleet.start_roles()
        return arrived(fleet, shop)

    @pytest.fixture
    def shop(self, fleet, api, listed):
        """It came by watch, and is the test's to change."""
        return arrived(fleet, deploy(api))

    def test_storage_gets_the_whole_object_but_its_managed_fields(self, fleet, api, listed):
        expected = api.call("GET", f"{k8s.path_of(listed.owned)}/web-1")
        del expected["metadata"]["managedFields"]
        assert stored(fleet, "Pod", listed.name)["web-1"] == expected

    def test_a_masked_field_is_left_out(self, fleet, listed):
        assert stored(fleet, "ConfigMap", listed.name)["app"]["data"] == {"mode": "live"}

    def test_secrets_are_not_synced_unless_asked_for(self, fleet, listed):
        assert stored(fleet, "Pod", listed.name)
        assert stored(fleet, "Secret", listed.name) == {}

    def test_a_node_goes_to_the_path_without_a_namespace(self, fleet, listed):
        path = f"/bcsstorage/v1/k8s/dynamic/cluster_resources/clusters/{ID}/Node/node-a"
        assert path in {each.path for each in fleet.storage.requests}

    def test_cmdb_gets_no_argument_or_environment(self, fleet, listed):
        assert any(b"web-1" in each.body for each in fleet.cmdb.writes())
        assert not any(b"hunter2" in each.body for each in fleet.cmdb.requests)

    def test_explain_finds_a_node_and_an_unscheduled_pod_in_sync(self, fleet, listed):
        for key in (f"pod/{listed.name}/new", "node/node-a"):
            assert fleet.run("explain", key).stdout.count("in sync") == 2

    def test_heartbeats_a_reconciliation_and_a_flush_write_nothing(self, fleet, api, listed):
        fleet.settle()
        writes = fleet.storage.writes(ID), fleet.cmdb.writes()
        for number in range(20):
            api.patch(k8s.node("node-a", ""), k8s.heartbeat(number), "/status")
        assert fleet.run("reconcile").stdout.count("in sync") == 2
        fleet.redis.flush()
        fleet.settle()
        assert (fleet.storage.writes(ID), fleet.cmdb.writes()) == writes

    def test_a_new_label_reaches_both_targets(self, fleet, api, shop):
        for value in (shop.owned, shop.web):
            api.patch(value, {"metadata": {"labels": {"tier": "a.b"}}})
        fleet.settle()
        assert fleet.cmdb.records("pod", shop.name)["web-1"]["labels"] == {"tier": "a.b"}
        assert fleet.cmdb.records("workload/deployment", shop.name)["web"]["labels"] == {"tier": "a.b"}
        assert stored(fleet, "Deployment", shop.name)["web"]["metadata"]["labels"] == {"tier": "a.b"}

    def test_a_field_that_cmdb_does_not_record_leaves_its_pod_alone(self, fleet, api, shop):
        before = fleet.cmdb.records("pod", shop.name)["bare"]
        api.patch(shop.bare, {"metadata": {"annotations": {"not": "recorded"}}})
        fleet.settle()
        assert fleet.cmdb.records("pod", shop.name)["bare"] == before

    def test_a_pod_leaves_its_deployment_when_its_replica_set_does(self, fleet, api, shop):
        api.patch(shop.replicas, {"metadata": {"ownerReferences": None}})
        becomes(lambda: fleet.cmdb.records("pod", shop.name).get("web-1", {}).get("ref", {}).get("kind"), "pods")

    def test_a_pod_that_has_ended_leaves_cmdb_and_stays_in_storage(self, fleet, api, shop):
        api.patch(shop.bare, {"status": {"phase": "Succeeded"}}, "/status")
        becomes(lambda: owners(fleet, shop.name), {"web-1": "web"})
        becomes(lambda: stored(fleet, "Pod", shop.name)["bare"]["status"]["phase"], "Succeeded")

    def test_deletions_reach_both_targets(self, fleet, api, shop):
        for value in (shop.web, shop.owned):
            api.delete(value)
        becomes(lambda: fleet.cmdb.records("workload/deployment", shop.name), {})
        becomes(lambda: owners(fleet, shop.name), {"bare": "pods"})
        becomes(lambda: stored(fleet, "Pod", shop.name).keys(), {"bare", "new"})
        fleet.settle()
        fleet.run("diff")


def test_it_recovers_from_a_silent_stream_and_a_restart(fleet, api, request):
    link = Proxy(api.port)
    request.addfinalizer(link.stop)
    add_cluster(fleet, api.kubeconfig(fleet.folder / "prod.yaml", port=link.address.split(":")[1]), watch_timeout=1)
    shop = api.namespace()
    pods = [k8s.pod(shop, f"p{number}", "node-a") for number in range(4)]
    for pod in pods:
        api.create(pod)
    fleet.start_roles()
    fleet.settle()

    def only(*names):
        becomes(
            lambda: (sorted(stored(fleet, "Pod", shop)), sorted(fleet.cmdb.records("pod", shop))), (list(names),) * 2
        )

    with link.stalled():
        api.delete(pods[0])
        eventually(lambda: "Kubernetes cannot be read" in fleet.problems())
    only("p1", "p2", "p3")
    api.stop()
    eventually(lambda: "Kubernetes cannot be read" in fleet.problems())
    api.start()
    api.delete(pods[1])
    only("p2", "p3")
    assert len([each for each in fleet.storage.writes(ID) if each.method == "DELETE"]) == 2


def follow(api, tmp_path, kinds, **user):
    cluster = ConfiguredCluster(
        id=ID,
        source="kubernetes",
        kubeconfig=api.kubeconfig(tmp_path / "k.yaml", **user),
        watch_timeout=1,
        extra_kinds=list(kinds),
    )
    return reader_spec(Settings(), cluster), kinds


def test_a_watch_that_has_expired_asks_for_a_snapshot(api, tmp_path, request):
    source = open_source(*follow(api, tmp_path, {k8s.UNCACHED}))
    request.addfinalizer(source.close)
    source.begin_snapshot((), {k8s.UNCACHED})
    assert not eventually(lambda: source.poll(0.1).coverage).incomplete
    api.expire_history()
    eventually(lambda: source.poll(0.1).wants_snapshot)
    assert source.poll(0).unwatched == {k8s.UNCACHED}


@pytest.mark.parametrize("expires", ["once", "always"])
def test_an_expired_page_starts_the_list_again_and_an_unfinished_one_proves_nothing(
    api, tmp_path, monkeypatch, expires
):
    shop, fetch, expired = api.namespace(), lists.Pages._fetch, []
    for number in range(3):
        api.create(k8s.resource("v1", k8s.UNCACHED, shop, f"c{number}"))

    def late_fetch(pages, query):
        if query and (expires == "always" or not expired):
            api.expire_history()
        try:
            return (yield from fetch(pages, query))
        except BadStatus as error:
            expired.append(error.status)
            raise

    monkeypatch.setattr(lists.Pages, "_fetch", late_fetch)
    monkeypatch.setattr(lists, "_FIRST_LIMIT", 2)
    monkeypatch.setattr(lists, "_HIGHEST_LIMIT", 2)
    objects, coverage, *_ = read_once(*follow(api, tmp_path, {k8s.UNCACHED}))
    assert set(expired) == {410}
    assert (k8s.UNCACHED in coverage.incomplete) == (expires == "always")
    assert expires == "always" or {f"{k8s.UNCACHED}/{shop}/c{number}" for number in range(3)} <= objects.keys()


def test_credentials_by_certificate_plugin_and_rotating_file(api, tmp_path):
    certificate = api.authority.issue_cert("admin", common_name="admin", organization_name="system:masters")
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": k8s.TOKEN}}
    plugin = {
        "apiVersion": answer["apiVersion"],
        "command": sys.executable,
        "args": ["-c", f"print({json.dumps(answer)!r})"],
    }
    for user in ({"client-certificate": "client.pem", "client-key": "client.pem"}, {"exec": plugin}):
        assert "Node//node-a" in read_once(*follow(api, tmp_path, {"Node"}, **user))[0]
    (tmp_path / "token").write_text("expired\n")

    def rotate(client):
        with pytest.raises(BadStatus, match="refused the token"):
            yield from client.discover("Node", "")
        (tmp_path / "token").write_text(f"{k8s.TOKEN}\n")
        return (yield from client.discover("Ingress", None))

    assert ask(follow(api, tmp_path, (), tokenFile="token")[0].cluster, rotate).api_version == "networking.k8s.io/v1"


def test_a_plugin_that_fails_is_no_anonymous_login_and_the_context_stays_as_it_first_was(api, tmp_path):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "false"}
    cluster = follow(api, tmp_path, (), exec=plugin)[0].cluster
    with pytest.raises(TargetError, match="exec plugin false ended with code 1"):
        probe(cluster)
    config = yaml.safe_load(Path(api.kubeconfig(cluster.kubeconfig)).read_text()) | {"current-context": "other"}
    config["contexts"].append({"name": "other", "context": {"cluster": "test", "user": "nobody"}})
    cluster.kubeconfig.write_text(yaml.safe_dump(config))
    assert ask(cluster, lambda client: client.discover("Node", "")).plural == "nodes"


def test_the_manifests_are_accepted_and_their_role_is_enough_and_no_more(fleet, api, tmp_path, monkeypatch):
    manifests = list(yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text()))
    for manifest in manifests:
        api.create(manifest, "?fieldValidation=Strict")
        if template := manifest.get("spec", {}).get("template"):
            api.create(k8s.resource("v1", "Pod", "bcs-sync", "trial") | {"spec": template["spec"]}, "?dryRun=All")
    settings = Settings(**tomllib.loads(manifests[1]["stringData"]["bcs-sync.toml"]))
    token = api.token_of("bcs-sync", "watcher")

    (tmp_path / "token").write_text(token)
    shutil.copy(api.folder / "ca.pem", tmp_path / "ca.crt")
    monkeypatch.setattr("bcs_sync.systems.kubernetes.access.resolving._SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api.port))
    [cluster] = settings.clusters
    becomes(lambda: read_once(reader_spec(settings, cluster), cluster.kubernetes_kinds())[1].unread_scopes(), set())
    role = next(each for each in manifests if each["kind"] == "ClusterRole")
    assert {"*", "configmaps", "secrets"}.isdisjoint(name for rule in role["rules"] for name in rule["resources"])

    add_cluster(fleet, api.kubeconfig(fleet.folder / "prod.yaml", token=token), extra_kinds=["secret", "Ingres"])
    fleet.storage.put(ID, "Secret", "shop/left-alone", {})
    fleet.start_roles()
    eventually(lambda: "forbids reading Secret" in fleet.problems())
    assert "has no kind Ingres; did you mean Ingress?" in fleet.problems()
    api.create(k8s.pod("default", "later", "node-a"))
    eventually(lambda: stored(fleet, "Pod", "default") and fleet.cmdb.records("pod", "default"))
    assert "left-alone" in stored(fleet, "Secret", "shop")
    api.patch(
        role, {"rules": [*role["rules"], {"apiGroups": [""], "resources": ["secrets"], "verbs": ["list", "watch"]}]}
    )
    eventually(lambda: "settings" in stored(fleet, "Secret", "bcs-sync"))
    assert token not in fleet.log()


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "No such file"), ("token: [hunter2", "line 1 is not valid YAML"), ("hunter2", "not a kubeconfig")],
)
def test_a_wrong_kubeconfig_is_named_and_not_quoted(fleet, text, cause):
    add_cluster(fleet, "prod.yaml")
    if text:
        (fleet.folder / "prod.yaml").write_text(text)
    shown = fleet.run("check", expect=1).stdout
    assert "prod.yaml cannot be used: " in shown
    assert cause in shown
    assert "hunter2" not in shown
