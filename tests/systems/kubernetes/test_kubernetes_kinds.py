"""Custom kinds, groups, masks and logins on a real API server."""

import select
import socket
import socketserver
import threading
from contextlib import closing
from functools import reduce

import psutil
import yaml

from bcs_sync.fleet.sources import open_source, read_once
from bcs_sync.model.findings import Finding
from bcs_sync.model.objects import why_unreadable
from bcs_sync.settings.clusters import ConfiguredCluster
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.kubernetes import lists
from tests.support import kubernetes as k8s
from tests.support.kube_fleet import ID, add_cluster, stored
from tests.support.kube_reader import Reader, note_requests
from tests.support.routes import reader_spec
from tests.support.waiting import becomes, eventually


def reading(api, tmp_path, kind, *, cluster_id=ID, masks=(), **user):
    kubeconfig = api.kubeconfig(tmp_path / "k.yaml", **user)
    cluster = ConfiguredCluster(
        id=cluster_id, source="kubernetes", kubeconfig=kubeconfig, extra_kinds=[kind], masks=masks
    )
    return reader_spec(Settings(), cluster), {kind.partition(".")[0]}


def test_a_kind_without_a_group_stays_in_its_first_and_is_otherwise_ambiguous(api, tmp_path):
    first, second, _ = k8s.case("same-kind-two-groups")
    shop = first["metadata"]["namespace"] = second["metadata"]["namespace"] = api.namespace()
    definition = api.define("Certificate", "two.example.com")
    api.create(second)
    source = reading(api, tmp_path, "Certificate")
    becomes(lambda: set(read_once(*source)[0]), {f"Certificate/{shop}/second"})

    api.define("Certificate", "one.example.com")
    api.create(first)
    assert set(read_once(*source)[0]) == {f"Certificate/{shop}/second"}
    objects, coverage, *_ = read_once(*reading(api, tmp_path, "Certificate", cluster_id="started-later"))
    assert not objects
    assert "write Certificate.one.example.com or Certificate.two.example.com" in str(coverage.incomplete["Certificate"])

    api.delete(definition)
    becomes(
        lambda: read_once(*source)[1].absent,
        {"Certificate": Finding("no-such-kind", name="Certificate.two.example.com", hint="")},
    )


def test_a_built_in_kind_wins_over_a_custom_one_of_its_name(api, tmp_path):
    api.define("Lease", "cars.example.com")
    objects, coverage, *_ = read_once(*reading(api, tmp_path, "Lease"))
    assert not coverage.incomplete
    assert all(b'"coordination.k8s.io/v1"' in each for each in objects.values())
    assert objects


def test_a_deep_object_alone_is_unreadable_in_a_list_and_in_a_watch(api, tmp_path):
    api.define("Nest", "example.com")
    shop, seen = api.namespace(), {}

    def create(name, levels):
        head = f'{{"apiVersion": "example.com/v1", "kind": "Nest", "metadata": {{"name": "{name}"}}, "spec": '
        api.call("POST", f"/apis/example.com/v1/namespaces/{shop}/nests", head + "[" * levels + "]" * levels + "}")

    def poll():
        delivery = source.poll(0.1)
        assert not delivery.wants_snapshot
        seen.update(
            {key.rpartition("/")[2]: (why := why_unreadable(content)) and str(why) for key, content in delivery.changes}
        )
        return seen

    create("listed", 1100)
    create("plain", 1)
    masks = [{"kind": "Nest", "path": "spec.password"}]
    with closing(open_source(*reading(api, tmp_path, "Nest.example.com", masks=masks))) as source:
        source.begin_snapshot((), {"Nest"})
        eventually(poll)
        create("watched", 1000)
        create("later", 1)
        reason = "it is nested too deeply; the limit is 200 levels"
        becomes(poll, {"listed": reason, "plain": None, "watched": reason, "later": None}, timeout=20)


def test_an_aggregated_api_that_is_down_is_named_and_proves_no_absence(api, tmp_path, request):
    spec = {"group": "down.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    service = k8s.resource("apiregistration.k8s.io/v1", "APIService", "", "v1.down.example.com")
    api.create(service | {"spec": spec | {"service": {"namespace": "default", "name": "absent"}}})
    request.addfinalizer(lambda: api.delete(service))
    for kind in ("Gauge.down.example.com", "Gauge"):
        source = reading(api, tmp_path, kind)
        reason = eventually(lambda source=source: read_once(*source)[1].incomplete)["Gauge"]
        assert "the aggregated API down.example.com/v1 is down" in str(reason)
    api.define("Dial", "up.example.com")
    becomes(lambda: read_once(*reading(api, tmp_path, "Dial"))[1].incomplete, {})


def test_the_cluster_is_read_as_the_user_that_the_kubeconfig_impersonates(api, tmp_path):
    shop, version = api.namespace(), "rbac.authorization.k8s.io/v1"
    api.create(k8s.resource("v1", "ServiceAccount", shop, "actor"))
    user = k8s.case("impersonation")[0]["users"][0]["user"] | {"token": api.token_of(shop, "actor")}
    user["as-groups"].append("another")
    source = reading(api, tmp_path, "Node", **user)
    assert "forbids the kubeconfig's `as`" in str(read_once(*source)[1].incomplete["Node"])

    rule = {"apiGroups": [""], "resources": ["users", "groups"], "verbs": ["impersonate"]}
    api.create(k8s.resource(version, "ClusterRole", "", shop) | {"rules": [rule]})
    subject = {"kind": "ServiceAccount", "namespace": shop, "name": "actor"}
    binding = {"roleRef": {"kind": "ClusterRole", "name": shop}, "subjects": [subject]}
    api.create(k8s.resource(version, "ClusterRoleBinding", "", shop) | binding)
    becomes(lambda: set(read_once(*source)[0]), {"Node//node-a"}, timeout=10)


def test_the_server_is_reached_through_the_proxy_of_the_kubeconfig(api, tmp_path, request):
    asked = set()

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            asked.add(tuple(self.request.recv(1 << 16).split()[:2]))
            with socket.create_connection(("127.0.0.1", api.port)) as server:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {self.request: server, server: self.request}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel)
    proxy.daemon_threads = True
    threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
    request.addfinalizer(proxy.server_close)
    request.addfinalizer(proxy.shutdown)
    source = reading(api, tmp_path, "Node")
    config = yaml.safe_load(source[0].cluster.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["proxy-url"] = f"http://127.0.0.1:{proxy.server_address[1]}"
    source[0].cluster.kubeconfig.write_text(yaml.safe_dump(config))
    assert (set(read_once(*source)[0]), asked) == ({"Node//node-a"}, {(b"CONNECT", api.address.encode())})


def test_odd_objects_land_once_and_an_idle_mask_shows_in_check_and_status(fleet, api):
    masks = [{"kind": "Secret", "path": "data"}, {"kind": "Secret", "path": "metadata.labels.later"}]
    kinds = ["Secret", "CustomResourceDefinition"]
    add_cluster(fleet, api.kubeconfig(fleet.folder / "prod.yaml"), extra_kinds=kinds, masks=masks)
    [secret], [definition] = k8s.case("mask-misses-kapp-copy"), k8s.case("number-past-int64")
    shop = secret["metadata"]["namespace"] = api.namespace()
    api.create(secret)
    api.create(definition)
    for pod in (*k8s.case("sidecar"), *k8s.case("foreign-owner-with-builtin-kind")):
        pod["metadata"]["namespace"], pod["spec"]["nodeName"] = shop, "node-a"
        api.create(pod)
    idle = "the mask 'metadata.labels.later' matches no Secret"
    assert idle in fleet.run("check", expect=1).stdout
    fleet.start_roles()
    fleet.start("beat")
    eventually(lambda: idle in fleet.problems())

    api.patch(secret, {"metadata": {"labels": {"later": "x"}}})
    eventually(lambda: idle not in fleet.problems())
    fleet.settle()
    assert "db" in stored(fleet, "Secret", shop)
    assert not any(b"made-up" in each.body for each in fleet.storage.requests)
    path = ("spec", "versions", 0, "schema", "openAPIV3Schema", "properties", "bytes", "maximum")
    record = fleet.storage.records(ID, "CustomResourceDefinition")["None/quotas.example.com"]
    assert float(reduce(lambda value, step: value[step], path, record)) == 2.0**63
    assert {name: pod["ref"]["kind"] for name, pod in fleet.cmdb.records("pod", shop).items()} == {
        "sidecar": "pods",
        "cache-0": "pods",
    }
    assert fleet.run("reconcile").stdout.count("in sync") == 2
    becomes(fleet.problems, "")


def test_pods_come_in_pages_and_a_second_snapshot_reads_only_their_metadata(api, tmp_path, monkeypatch):
    shop, requests = api.namespace(), note_requests(monkeypatch)
    for number in range(5):
        api.create(k8s.pod(shop, f"p{number}", "node-a"))
    monkeypatch.setattr(lists, "_FIRST_LIMIT", 2)
    monkeypatch.setattr(lists, "_HIGHEST_LIMIT", 2)
    with closing(Reader(reading(api, tmp_path, "Pod")[0].cluster, {"Pod"})) as reader:
        assert {f"Pod/{shop}/p{number}" for number in range(5)} <= reader.snapshot().objects.keys()
        assert requests.count(("pods", "list")) >= 3
        requests.clear()
        assert (reader.snapshot().delivered, reader.unchanged) == ([], reader.objects.keys())
        assert set(requests) == {("pods", "metadata"), ("replicasets", "metadata")}


def test_a_pod_whose_replica_set_changes_owner_is_fetched_alone(api, tmp_path, monkeypatch):
    shop, requests = api.namespace(), note_requests(monkeypatch)
    replicas = k8s.workload("ReplicaSet", shop, "web-1", owner=k8s.workload("Deployment", shop, "web"))
    for value in (replicas, k8s.pod(shop, "owned", "node-a", owner=replicas), k8s.pod(shop, "bare", "node-a")):
        api.create(value)
    with closing(Reader(reading(api, tmp_path, "Pod")[0].cluster, {"Pod"})) as reader:
        assert reader.snapshot().objects[key := f"Pod/{shop}/owned"]["_workload"] == ["Deployment", "web"]
        api.patch(replicas, {"metadata": {"ownerReferences": None}})
        reader.until(lambda: reader.last.wants_snapshot == {"Pod"})
        requests.clear()
        assert (reader.snapshot().delivered, reader.objects[key]["_workload"]) == ([key], [])
        assert ("pods", "owned") in requests
        assert ("pods", "list") not in requests


def test_all_kinds_share_one_connection_which_goes_with_the_source(api, tmp_path):
    def connections():
        return {each.laddr for each in psutil.Process().net_connections() if each.raddr[1:] == (api.port,)} - before

    before = set()
    before, cluster = connections(), reading(api, tmp_path, "Pod")[0].cluster
    with closing(Reader(cluster, set(cluster.kubernetes_kinds()))) as reader:
        reader.snapshot()
        assert len(connections()) == 1
    becomes(connections, set())
