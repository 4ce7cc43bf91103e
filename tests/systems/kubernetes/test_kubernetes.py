"""A real API server as the source, into storage and CMDB's kube API."""

import json
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from bcs_sync.api.errors import NoAnswer, TargetError
from bcs_sync.fleet.sources import open_source, read_once
from bcs_sync.net.http import BadStatus
from bcs_sync.settings import Cluster, Settings
from bcs_sync.systems.kubernetes import client as client_module
from tests.faults.proxy import Proxy
from tests.support import ROOT
from tests.support import kubernetes as k8s
from tests.support.kube_fleet import ID, add_cluster, stored
from tests.support.waiting import becomes, eventually


def test_creations_changes_and_deletions_reach_both_targets_and_idleness_writes_nothing(fleet, api):
    masks = [{"kind": "configmap", "path": "data.pass.word"}]
    add_cluster(fleet, api.kubeconfig(fleet.folder / "prod.yaml"), masks=masks)
    cmdb, shop = fleet.cmdb, api.namespace()
    web = k8s.workload("Deployment", shop, "web")
    replicas = k8s.workload("ReplicaSet", shop, "any-name", owner=web)
    owned, bare, waiting = (
        k8s.pod(shop, "web-1", "node-a", owner=replicas),
        k8s.pod(shop, "bare", "node-a"),
        k8s.pod(shop, "new", ""),
    )
    config = k8s.resource("v1", "ConfigMap", shop, "app") | {"data": {"pass.word": "hunter2", "mode": "live"}}
    for value in (web, replicas, owned, config, k8s.resource("v1", "Secret", shop, "key")):
        api.create(value)
    fleet.start_roles()
    fleet.settle()
    for value in (bare, waiting):
        api.create(value)
    becomes(
        lambda: {name: pod["ref"]["name"] for name, pod in cmdb.records("pod", shop).items()},
        {"web-1": "web", "bare": "pods"},
    )
    fleet.settle()
    expected = api.call("GET", f"{k8s.path_of(owned)}/web-1")
    del expected["metadata"]["managedFields"]
    assert stored(fleet, "Pod", shop)["web-1"] == expected
    assert stored(fleet, "ConfigMap", shop)["app"]["data"] == {"mode": "live"}
    assert stored(fleet, "Secret", shop) == {}
    assert f"/bcsstorage/v1/k8s/dynamic/cluster_resources/clusters/{ID}/Node/node-a" in {
        each.path for each in fleet.storage.requests
    }
    assert not any(b"hunter2" in each.body for each in cmdb.requests)

    writes = fleet.storage.writes(ID), cmdb.writes()
    for number in range(20):
        api.patch(k8s.node("node-a", ""), k8s.heartbeat(number), "/status")
    assert fleet.run("reconcile").stdout.count("in sync") == 2
    fleet.redis.flush()
    fleet.settle()
    assert (fleet.storage.writes(ID), cmdb.writes()) == writes

    before = cmdb.records("pod", shop)
    api.patch(bare, {"metadata": {"annotations": {"not": "recorded"}}})
    for value in (owned, web):
        api.patch(value, {"metadata": {"labels": {"tier": "a.b"}}})
    fleet.settle()
    assert (
        cmdb.records("pod", shop)["web-1"]["labels"]
        == cmdb.records("workload/deployment", shop)["web"]["labels"]
        == {"tier": "a.b"}
    )
    assert stored(fleet, "Deployment", shop)["web"]["metadata"]["labels"] == {"tier": "a.b"}
    assert cmdb.records("pod", shop)["bare"] == before["bare"]
    assert fleet.run("explain", f"pod/{shop}/new").stdout.count("in sync") == 2
    assert fleet.run("explain", "node/node-a").stdout.count("in sync") == 2

    api.patch(replicas, {"metadata": {"ownerReferences": None}})
    becomes(lambda: cmdb.records("pod", shop).get("web-1", {}).get("ref", {}).get("kind"), "pods")
    api.patch(bare, {"status": {"phase": "Succeeded"}}, "/status")
    for value in (web, owned):
        api.delete(value)
    becomes(lambda: cmdb.records("pod", shop) | cmdb.records("workload/deployment", shop), {})
    becomes(lambda: stored(fleet, "Pod", shop).keys(), {"bare", "new"})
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
    cluster = Cluster(
        id=ID,
        source="kubernetes",
        kubeconfig=api.kubeconfig(tmp_path / "k.yaml", **user),
        watch_timeout=1,
        extra_kinds=list(kinds),
    )
    return Settings(), cluster, kinds


def test_a_watch_that_has_expired_asks_for_a_snapshot(api, tmp_path, request):
    source = open_source(*follow(api, tmp_path, {k8s.UNCACHED}))
    request.addfinalizer(source.close)
    source.begin_snapshot((), {k8s.UNCACHED})
    assert not eventually(lambda: source.poll(0.1).coverage).incomplete
    api.expire_history()
    eventually(lambda: source.poll(0.1).wants_snapshot)


@pytest.mark.parametrize("expires", ["once", "always"])
def test_an_expired_page_starts_the_list_again_and_an_unfinished_one_proves_nothing(
    api, tmp_path, monkeypatch, expires
):
    shop, pages, expired = api.namespace(), client_module.KubernetesClient.pages, []
    for number in range(3):
        api.create(k8s.resource("v1", k8s.UNCACHED, shop, f"c{number}"))

    def small_pages(client, resource, **_):
        try:
            for page in pages(client, resource, limit=2):
                yield page
                if expires == "always" or not expired:
                    api.expire_history()
        except BadStatus as error:
            expired.append(error.status)
            raise

    monkeypatch.setattr(client_module.KubernetesClient, "pages", small_pages)
    objects, coverage, _ = read_once(*follow(api, tmp_path, {k8s.UNCACHED}))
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
    client = client_module.KubernetesClient(follow(api, tmp_path, (), tokenFile="token")[1])
    with pytest.raises(BadStatus, match="refused the token"):
        client.discover("Node", "")
    (tmp_path / "token").write_text(f"{k8s.TOKEN}\n")
    assert client.discover("Ingress", None) == ("networking.k8s.io/v1", "ingresses")


def test_a_plugin_that_fails_is_no_anonymous_login_and_the_context_stays_as_it_first_was(api, tmp_path):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "false"}
    cluster = follow(api, tmp_path, (), exec=plugin)[1]
    with pytest.raises(TargetError, match="exec plugin false ended with code 1"):
        client_module.KubernetesClient(cluster).probe()
    config = yaml.safe_load(Path(api.kubeconfig(cluster.kubeconfig)).read_text()) | {"current-context": "other"}
    config["contexts"].append({"name": "other", "context": {"cluster": "test", "user": "nobody"}})
    cluster.kubeconfig.write_text(yaml.safe_dump(config))
    assert client_module.KubernetesClient(cluster).discover("Node", "").plural == "nodes"


def test_a_kind_that_gets_no_answer_stops_no_other(api, tmp_path, monkeypatch):
    def pages(client, resource, pages=client_module.KubernetesClient.pages, **options):
        if resource.plural == "services":
            raise NoAnswer("answered HTTP 504")
        return pages(client, resource, **options)

    monkeypatch.setattr(client_module.KubernetesClient, "pages", pages)
    objects, coverage, _ = read_once(*follow(api, tmp_path, {"Service", "Node"}))
    assert ("Node//node-a" in objects, coverage.incomplete) == (
        True,
        {"Service": "Service cannot be read: answered HTTP 504"},
    )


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
    monkeypatch.setattr("bcs_sync.systems.kubernetes.access.credentials._SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api.port))
    [cluster] = settings.clusters
    becomes(lambda: read_once(settings, cluster, cluster.kubernetes_kinds())[1].incomplete, {})
    role = next(each for each in manifests if each["kind"] == "ClusterRole")
    assert sum(len(rule["resources"]) for rule in role["rules"]) == len(cluster.kubernetes_kinds())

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
