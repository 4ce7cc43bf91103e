"""Kinds, namespaces, names, labels and Events, on one real API server."""

import json
from contextlib import closing

import pytest

from bcs_sync.api import Excerpt
from bcs_sync.fleet.sources import read_once, read_with_found_kinds
from bcs_sync.net.server import Response
from bcs_sync.report.comparison import unselected_records
from bcs_sync.settings.clusters import ConfiguredCluster
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.kubernetes import client, finder, lists
from tests.support import kubernetes as k8s
from tests.support.kube_fleet import ID, limited_token, stored
from tests.support.kube_reader import Reader, note_requests
from tests.support.routes import reader_spec, route_of
from tests.support.targets import FakeStorage
from tests.support.waiting import becomes, eventually

pytestmark = pytest.mark.long


def cluster_of(api, folder, token=k8s.TOKEN, **keys):
    return ConfiguredCluster(
        id=ID, source="kubernetes", kubeconfig=api.kubeconfig(folder / "k.yaml", token=token), **keys
    )


def read(cluster):
    _, (objects, coverage, problems, *_) = read_with_found_kinds(
        reader_spec(Settings(), cluster), lambda each: each.cluster.kubernetes_kinds()
    )
    return {key: json.loads(content) for key, content in objects.items()}, list(
        map(str, [*coverage.incomplete.values(), *problems])
    )


def config_map(namespace, name, **labels):
    return k8s.resource("v1", "ConfigMap", namespace, name, labels=labels)


def event(namespace, name):
    subject = {"kind": "Pod", "namespace": namespace, "name": "web"}
    return k8s.resource("v1", "Event", namespace, name) | {"involvedObject": subject, "reason": "Started", "count": 1}


def test_the_api_server_leaves_out_excluded_namespaces_names_and_labels(api, tmp_path, monkeypatch):
    shop, other, answers, get = api.namespace(), api.namespace(), [], client.KubernetesClient.get
    for each in (("a", shop, "web"), ("b", shop, "batch"), ("skipped", shop, "web"), ("c", other, "web")):
        api.create(config_map(each[1], each[0], tier=each[2], test="server"))

    def noting(*arguments, **options):
        answers.append(answer := (yield from get(*arguments, **options)))
        return answer

    monkeypatch.setattr(client.KubernetesClient, "get", noting)
    selection = {"exclude_namespaces": [other], "exclude_names": ["skipped"]}
    selectors = {"configmap": "test=server, tier notin (batch)"}
    objects, _ = read(cluster_of(api, tmp_path, kinds=["ConfigMap"], label_selectors=selectors, **selection))
    assert set(objects) == {f"ConfigMap/{shop}/a"}
    assert b"".join(answers).count(b'"test":"server"') == 1


def test_one_pod_is_read_alone_and_as_a_whole_snapshot_has_it(api, tmp_path, monkeypatch):
    shop = api.namespace()
    owner = api.create(k8s.workload("ReplicaSet", shop, "web-1", owner=k8s.workload("Deployment", shop, "web")))
    for name in "ab":
        api.create(k8s.pod(shop, name, "node-a", owner=owner))
    reader, key = reader_spec(Settings(), cluster_of(api, tmp_path, kinds=["Pod"])), f"Pod/{shop}/a"
    whole, requests = read_once(reader, ["Pod"]).objects, note_requests(monkeypatch)
    assert read_once(reader, ["Pod"], excerpt=Excerpt(shop, "a")).objects == {key: whole[key]}
    assert {each for each in requests if each[1] != "watch"} == {("pods", "a"), ("replicasets", "web-1")}


def test_a_sample_is_one_page_unless_a_mask_has_yet_to_match(api, tmp_path, monkeypatch):
    monkeypatch.setattr(lists, "_FIRST_LIMIT", 2)
    shop, sample = api.namespace(), Excerpt(is_sample=True)
    for value in (config_map(shop, "a"), config_map(shop, "b"), config_map(shop, "c") | {"data": {"password": "x"}}):
        api.create(value)
    for masks, count in (([], 2), ([{"kind": "ConfigMap", "path": "data.password"}], 3)):
        cluster = cluster_of(api, tmp_path, kinds=["ConfigMap"], namespaces=[shop], masks=masks)
        found = read_once(reader_spec(Settings(), cluster), ["ConfigMap"], excerpt=sample)
        assert (len(found.objects), found.problems) == (count, [])


def test_a_sample_does_not_miss_the_template_that_a_mask_matches(api, tmp_path, monkeypatch):
    monkeypatch.setattr(lists, "_FIRST_LIMIT", 1)
    shop = api.namespace()
    last = k8s.workload("Deployment", shop, "b")
    last["spec"]["template"]["spec"] = last["spec"]["template"]["spec"] | {"hostname": "secret"}
    for value in (k8s.pod(shop, "a", "node-a"), k8s.workload("Deployment", shop, "a"), last):
        api.create(value)
    kinds, masks = ["Pod", "Deployment"], [{"kind": "Pod", "path": "spec.hostname"}]
    reader = reader_spec(Settings(), cluster_of(api, tmp_path, kinds=kinds, namespaces=[shop], masks=masks))
    found = read_once(reader, kinds, excerpt=Excerpt(is_sample=True))
    assert (len(found.objects), found.problems) == (3, [])


def test_a_record_whose_labels_are_outdated_is_not_outside_the_selection(api, tmp_path):
    api.create(config_map(shop := api.namespace(), "moved-in", tier="web"))
    cluster = cluster_of(api, tmp_path, kinds=["ConfigMap"], label_selectors={"ConfigMap": "tier!=batch"})
    storage = FakeStorage()
    try:
        for name, labels in {"moved-in": {"tier": "batch"}, "job": {"tier": "batch"}, "surplus": {}}.items():
            storage.put(ID, "ConfigMap", f"{shop}/{name}", config_map(shop, name, **labels))
        route = route_of(Settings(storage={"urls": [storage.url]}), "storage", cluster)
        assert unselected_records(route, lambda _: None) == {f"ConfigMap/{shop}/job"}
    finally:
        storage.stop()


@pytest.mark.parametrize("selector", [{}, dict.fromkeys(("Pod", "ReplicaSet"), "tier!=batch")], ids=["all", "some"])
def test_what_controllers_make_has_ended_unless_it_only_left_the_selector(api, tmp_path, selector):
    shop, kinds = api.namespace(), ["Pod", "ReplicaSet", "ConfigMap"]
    pods, sets = [k8s.pod(shop, name, "node-a") for name in "ab"], [k8s.workload("ReplicaSet", shop, n) for n in "ab"]
    written, owned = config_map(shop, "written"), k8s.resource("v1", "ConfigMap", shop, "owned", owner=sets[0])
    for each in (*pods, *sets, written, owned):
        api.create(each)
    cluster = cluster_of(api, tmp_path, kinds=kinds, namespaces=[shop], label_selectors=selector)
    with closing(Reader(cluster, set(kinds))) as reader:
        reader.snapshot()
        for each in (pods[1], sets[1]):
            api.patch(each, {"metadata": {"labels": {"tier": "batch"}}})
        for each in (pods[0], sets[0], written, owned):
            api.delete(each)
        reader.until(lambda: len(reader.objects) == (0 if selector else 2))
    ended = {key for each in reader.deliveries for key in each.ended}
    assert ended == {f"Pod/{shop}/a", f"ReplicaSet/{shop}/a", f"ConfigMap/{shop}/owned"}


def test_a_pattern_of_namespaces_keeps_the_nodes_and_its_own_namespaces(api, tmp_path):
    shop, other = api.namespace(), api.namespace()
    api.create(config_map(shop, "a"))
    api.create(config_map(other, "b"))
    objects, _ = read(cluster_of(api, tmp_path, extra_kinds=["ConfigMap"], namespaces=[f"{shop}*"]))
    assert set(objects) == {f"ConfigMap/{shop}/a", f"Namespace//{shop}", "Node//node-a"}


def test_several_named_namespaces_give_each_object_once(api, tmp_path):
    names = [api.namespace(), api.namespace()]
    for each in names:
        api.create(config_map(each, "a"))
    cluster = cluster_of(api, tmp_path, kinds=["Node", "ConfigMap"], namespaces=names)
    with closing(Reader(cluster, {"Node", "ConfigMap"})) as reader:
        assert sorted(reader.snapshot().delivered) == [*sorted(f"ConfigMap/{each}/a" for each in names), "Node//node-a"]


def test_an_account_of_one_namespace_is_enough_for_that_namespace(api, tmp_path):
    api.create(k8s.pod(shop := api.namespace(), "web", "node-a"))
    cluster = cluster_of(api, tmp_path, limited_token(api, shop), namespaces=[shop], events=True)
    becomes(lambda: (set((found := read(cluster))[0]), found[1]), ({f"Pod/{shop}/web"}, []))


def test_a_forbidden_kind_that_the_settings_name_is_a_problem(api, tmp_path):
    token = limited_token(api, shop := api.namespace(), ["configmaps"])
    cluster = cluster_of(api, tmp_path, token, namespaces=[shop], kinds=["Node", "ConfigMap"], events=True)
    advice = "; grant list and watch on it"
    expected = [
        f"Kubernetes forbids reading Node{advice}",
        f"Kubernetes forbids reading Event in {shop}{advice}, or correct `namespaces`",
    ]
    becomes(lambda: read(cluster)[1], expected)


def test_a_pattern_reads_a_kind_at_its_storage_version_and_not_the_preferred_one(api, tmp_path):
    shop, definition = api.namespace(), api.define("Lamp", "versions.example.com")
    [first] = api.call("GET", f"{k8s.path_of(definition)}/lamps.versions.example.com")["spec"]["versions"]
    api.patch(definition, {"spec": {"versions": [first, first | {"name": "v2", "storage": False}]}})
    becomes(lambda: api.call("GET", "/apis/versions.example.com")["preferredVersion"]["version"], "v2")
    api.create(k8s.resource("versions.example.com/v2", "Lamp", shop, "a"))
    objects, _ = read(cluster_of(api, tmp_path, kinds=["*.versions.example.com"]))
    assert objects[f"Lamp/{shop}/a"]["apiVersion"] == "versions.example.com/v1"
    assert read(cluster_of(api, tmp_path, kinds=["*.versions.example.com/v2"])) == ({}, [])


def test_a_found_kind_with_the_name_of_a_usual_one_is_left_out_and_named(api, tmp_path):
    api.define("Service", "serving.example.com")
    api.create(k8s.resource("serving.example.com/v1", "Service", api.namespace(), "a"))
    objects, [problem] = read(cluster_of(api, tmp_path, kinds=["*.serving.example.com"]))
    assert not objects
    assert problem.startswith("Service.serving.example.com is not synced")


def test_the_pattern_of_the_core_group_finds_no_secret_config_map_or_event(api, tmp_path):
    shop = api.namespace()
    for value in (
        k8s.resource("v1", "Secret", shop, "a"),
        config_map(shop, "a"),
        event(shop, "a"),
        k8s.resource("v1", "LimitRange", shop, "a"),
    ):
        api.create(value)
    objects, problems = read(cluster_of(api, tmp_path, kinds=["*.core"], exclude_kinds=["Node"], namespaces=[shop]))
    assert (set(objects), problems) == ({f"LimitRange/{shop}/a", f"Namespace//{shop}"}, [])


def test_the_patterns_of_the_core_group_and_of_apps_find_the_kinds_of_both(api, tmp_path):
    api.create(k8s.workload("Deployment", shop := api.namespace(), "web"))
    objects, _ = read(cluster_of(api, tmp_path, kinds=["*.core", "*.apps"], exclude_kinds=["Node"], namespaces=[shop]))
    assert set(objects) == {f"Deployment/{shop}/web", f"Namespace//{shop}"}


class TestTheUsualCustomKinds:
    @pytest.fixture(scope="class")
    @classmethod
    def shop(cls, api):
        shop = api.namespace()
        groups = {"GameDeployment": "tkex.tencent.com", "HookRun": "tkex.tencent.com"}
        groups |= dict.fromkeys(("BcsLogConfig", "BcsSecret", "Deployment"), "bkbcs.tencent.com")
        definitions = [api.define(kind, group) for kind, group in groups.items()]
        for kind, group in groups.items():
            api.create(k8s.resource(f"{group}/v1", kind, shop, "a"))
        yield shop
        for each in definitions:
            api.delete(each)

    def test_they_are_found_without_a_secrets_copy_or_a_word_about_a_taken_name(self, api, tmp_path, shop):
        objects, problems = read(cluster_of(api, tmp_path, namespaces=[shop]))
        assert ({key for key in objects if f"/{shop}/" in key}, problems) == (
            {f"GameDeployment/{shop}/a", f"BcsLogConfig/{shop}/a"},
            [],
        )

    def test_a_cluster_that_goes_only_to_cmdb_is_asked_for_no_more(self, api, tmp_path, shop, monkeypatch):
        requests, cluster = note_requests(monkeypatch), cluster_of(api, tmp_path, namespaces=[shop], biz_id=3)
        settings = Settings(cmdb={"url": "http://127.0.0.1:1", "api": "kube"})
        reader, _ = read_with_found_kinds(reader_spec(settings, cluster), lambda each: each.routes["cmdb"].kinds)
        assert set(reader.cluster.found_kinds) == {"GameDeployment"}
        assert {resource for resource, _ in requests}.isdisjoint({"events", "bcslogconfigs", "persistentvolumes"})

    @pytest.mark.parametrize("accept", [finder._ALL_AT_ONCE, client.JSON], ids=["at once", "as before 1.26"])
    def test_a_custom_kind_that_is_not_read_is_told_of(self, api, tmp_path, shop, monkeypatch, accept):
        monkeypatch.setattr(finder, "_ALL_AT_ONCE", accept)
        cluster = cluster_of(api, tmp_path, kinds=["Pod", "GameDeployment"], namespaces=[shop])
        others = read_once(reader_spec(Settings(), cluster), cluster.kubernetes_kinds()).coverage.other_kinds
        assert {"HookRun", "BcsSecret", "GameDeployment", "Role"}.intersection(others) == {"HookRun", "BcsSecret"}


def test_a_mask_on_pods_that_matches_only_in_a_template_hides_it_and_is_no_problem(api, tmp_path):
    api.create(k8s.workload("Deployment", shop := api.namespace(), "web"))
    api.create(k8s.pod(shop, "plain", "node-a") | {"spec": {"containers": [{"name": "app", "image": "shop/app:1"}]}})
    masks = [{"kind": "Pod", "path": "spec.containers.env"}]
    objects, problems = read(cluster_of(api, tmp_path, kinds=["Pod", "Deployment"], namespaces=[shop], masks=masks))
    [container] = objects[f"Deployment/{shop}/web"]["spec"]["template"]["spec"]["containers"]
    assert ("env" in container, problems) == (False, [])


def test_managed_fields_are_kept_when_asked_for(api, tmp_path):
    created = api.create(config_map(shop := api.namespace(), "a") | {"data": {"mode": "live"}})
    objects, _ = read(cluster_of(api, tmp_path, kinds=["ConfigMap"], namespaces=[shop], managed_fields=True))
    assert objects[f"ConfigMap/{shop}/a"]["metadata"]["managedFields"] == created["metadata"]["managedFields"]


class TestARunningFleet:
    @pytest.fixture(scope="class")
    @classmethod
    def fleet(cls, class_fleet, api):
        keys = {"kinds": ["ConfigMap", "*.shop.example.com"], "namespaces": ["ns-*"], "events": True}
        kubeconfig = api.kubeconfig(class_fleet.folder / "prod.yaml")
        class_fleet.settings["clusters"].append({"id": ID, "source": "kubernetes", "kubeconfig": kubeconfig} | keys)
        class_fleet.settings["cmdb"] = None
        class_fleet.watcher = class_fleet.start_roles()
        class_fleet.start("beat")
        class_fleet.settle()
        return class_fleet

    def change(self, fleet, **keys):
        fleet.settings["clusters"][0].update(keys)
        fleet.settle()

    def events(self, fleet, namespace):
        rows = fleet.storage.events(ID, namespace)
        return sorted((each["data"]["metadata"]["name"], each["data"]["count"]) for each in rows)

    def test_a_pattern_that_has_matched_nothing_is_named(self, fleet):
        assert "no cluster has had a kind that matches *.shop.example.com" in fleet.status("--all")

    def test_a_kind_is_followed_from_its_installation_to_its_removal(self, fleet, api):
        shop, definition = api.namespace(), api.define("Widget", "shop.example.com")
        api.create(k8s.resource("shop.example.com/v1", "Widget", shop, "a"))
        becomes(lambda: set(stored(fleet, "Widget", shop)), {"a"})
        fleet.settle()
        api.delete(definition)
        becomes(lambda: stored(fleet, "Widget", shop), {})
        fleet.settle()
        becomes(fleet.problems, "")
        assert "Widget" not in repr(fleet.findings())

    def test_a_kind_that_is_installed_again_is_followed_again(self, fleet, api):
        api.define("Widget", "shop.example.com")
        api.create(k8s.resource("shop.example.com/v1", "Widget", shop := api.namespace(), "b"))
        becomes(lambda: set(stored(fleet, "Widget", shop)), {"b"})

    def test_a_narrower_selection_deletes_nothing_until_it_is_retired(self, fleet, api):
        shop, gone = api.namespace(), api.namespace()
        for value in (config_map(shop, "web"), config_map(shop, "job", tier="batch"), config_map(gone, "web")):
            api.create(value)
        eventually(lambda: stored(fleet, "ConfigMap", gone))
        self.change(fleet, exclude_namespaces=[gone], label_selectors={"ConfigMap": "tier!=batch"})
        assert "in sync" in fleet.run("reconcile").stdout
        assert (set(stored(fleet, "ConfigMap", shop)), set(stored(fleet, "ConfigMap", gone))) == (
            {"web", "job"},
            {"web"},
        )
        assert "ConfigMap" in fleet.found("unselected-records", cluster=ID, target="storage")[0].values["counts"]
        assert "outside the cluster's selection" in fleet.run("explain", f"ConfigMap/{gone}/web").stdout

        fleet.run("retire", ID, "--unselected", "--purge")
        assert (set(stored(fleet, "ConfigMap", shop)), stored(fleet, "ConfigMap", gone)) == ({"web"}, {})
        eventually(lambda: not fleet.found("unselected-records"))

    def test_an_object_that_stops_matching_is_deleted(self, fleet, api):
        self.change(fleet, label_selectors={"ConfigMap": "tier!=batch"})
        api.create(value := config_map(shop := api.namespace(), "a"))
        eventually(lambda: stored(fleet, "ConfigMap", shop))
        api.patch(value, {"metadata": {"labels": {"tier": "batch"}}})
        becomes(lambda: stored(fleet, "ConfigMap", shop), {})

    def test_what_happened_while_no_watcher_ran_arrives_and_no_event_is_sent_twice(self, fleet, api):
        self.change(fleet, label_selectors={"ConfigMap": "tier!=batch"})
        api.create(value := config_map(shop := api.namespace(), "a"))
        api.create(event(shop, "before"))
        eventually(lambda: stored(fleet, "ConfigMap", shop) and self.events(fleet, shop))
        fleet.watcher.terminate()
        fleet.watcher.wait(30)
        api.patch(value, {"metadata": {"labels": {"tier": "batch"}}})
        api.create(event(shop, "meanwhile"))
        fleet.storage.requests.clear()
        fleet.watcher = fleet.start("watch")
        fleet.settle()
        fleet.run("reconcile")
        assert stored(fleet, "ConfigMap", shop) == {}
        sent = [each.json() for each in fleet.storage.requests if each.path.endswith("/events")]
        assert [each["data"]["metadata"]["name"] for each in sent] == ["meanwhile"]

    def test_every_version_of_an_event_outlasts_an_outage_and_its_own_deletion(self, fleet, api):
        fleet.storage.fault = lambda _: Response(b"", status=503)
        api.create(value := event(shop := api.namespace(), "a"))
        eventually(lambda: fleet.found("target-down.changes-wait"))
        api.patch(value, {"count": 2})
        api.delete(value)
        fleet.storage.fault = None
        becomes(lambda: self.events(fleet, shop), [("a", 1), ("a", 2)])

    def test_another_writer_of_equal_records_is_noticed(self, fleet, api):
        api.create(config_map(shop := api.namespace(), "a"))
        record = eventually(lambda: stored(fleet, "ConfigMap", shop))["a"]
        fleet.settle()
        fleet.run("reconcile")
        for _ in range(3):
            fleet.storage.put(ID, "ConfigMap", f"{shop}/a", record)
            assert "in sync" in fleet.run("reconcile").stdout
        assert f"another writer rewrote ConfigMap/{shop}/a" in fleet.problems()
        fleet.run("reconcile")
        assert not fleet.found("second-writer") + fleet.found("rewritten-lately")

    def test_a_worker_that_has_yet_to_narrow_its_selection_deletes_nothing(self, fleet, api):
        api.create(config_map(shop := api.namespace(), "left"))
        eventually(lambda: stored(fleet, "ConfigMap", shop))
        fleet.watcher.terminate()
        fleet.watcher.wait(30)
        fleet.watcher = fleet.start("watch", BCS_SYNC_CLUSTERS__0__EXCLUDE_NAMES="left")
        assert "select other objects than these" in fleet.run("reconcile", expect=1).stderr
        assert set(stored(fleet, "ConfigMap", shop)) == {"left"}
