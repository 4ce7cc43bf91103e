import pytest

from bcs_sync.errors import SettingsError
from tests.faults.proxy import Proxy
from tests.support import kubernetes as k8s
from tests.support.informer import example_output, record
from tests.support.kube_fleet import limited_token
from tests.support.waiting import becomes, eventually
from watcher import Informer


@pytest.fixture
def kubeconfig(api, tmp_path):
    return api.kubeconfig(tmp_path / "prod.yaml")


def config_map(namespace, name, **metadata):
    return k8s.resource("v1", "ConfigMap", namespace, name, **metadata) | {"data": {"v": "1"}}


def version_of(value):
    return value["data"]["v"]


def test_it_misses_nothing_across_a_lost_connection(api, tmp_path, request):
    link, namespace = Proxy(api.port), api.namespace()
    request.addfinalizer(link.stop)
    web, lobby = (api.create(config_map(namespace, name)) for name in ("web", "lobby"))
    kubeconfig = api.kubeconfig(tmp_path / "kubeconfig", port=link.port)
    with Informer.kubernetes(kubeconfig, " configmap ", namespaces=[namespace]) as informer:
        assert informer.wait_for_sync()
        heard = record(informer, version_of)
        api.create(config_map(namespace, "cart"))
        eventually(lambda: ("add", "cart") in heard)
        with link.cut():
            eventually(lambda: informer.problem)
            api.delete(lobby)
            api.patch(web, {"data": {"v": "2"}})
        becomes(lambda: heard[3:], [("update", "1", "2"), ("delete", "lobby")])
        assert ([each.name for each in informer.list(namespace)], informer.problem) == (["cart", "web"], None)


def test_a_resync_repeats_each_object(api, kubeconfig):
    api.create(config_map(namespace := api.namespace(), "web"))
    informer = Informer.kubernetes(kubeconfig, "ConfigMap", namespaces=[namespace], resync_interval=0.05)
    heard = record(informer, version_of)
    with informer:
        becomes(lambda: heard[:3], [("add", "web"), *[("update", "1", "1")] * 2])


def test_an_object_that_stops_matching_the_selector_is_deleted(api, kubeconfig):
    web = api.create(config_map(namespace := api.namespace(), "web", labels={"tier": "front"}))
    api.create(config_map(namespace, "cron"))
    with Informer.kubernetes(kubeconfig, "ConfigMap", label_selector="tier=front") as informer:
        heard = record(informer)
        assert informer.wait_for_sync()
        api.patch(web, {"metadata": {"labels": {"tier": "back"}}})
        becomes(lambda: heard, [("add", "web"), ("delete", "web")])


def test_pods_need_no_right_but_to_read_pods_and_get_no_field_of_ours(api, tmp_path):
    namespace = api.namespace()
    owner = api.create(k8s.workload("ReplicaSet", namespace, "web"))
    created = api.create(k8s.pod(namespace, "web-1", "node-a", owner=owner))
    kubeconfig = api.kubeconfig(tmp_path / "kubeconfig", token=limited_token(api, namespace, ["pods"]))
    with Informer.kubernetes(kubeconfig, "Pod", namespaces=[namespace]) as informer:
        assert informer.wait_for_sync()
        assert (informer.get(namespace, "web-1").value.keys(), informer.problem) == (created.keys(), None)


def test_a_node_has_an_empty_namespace(kubeconfig):
    with Informer.kubernetes(kubeconfig, "Node") as informer:
        assert informer.wait_for_sync()
        assert informer.get("", "node-a").value["kind"] == "Node"


def test_a_kind_that_is_not_served_is_a_problem_and_no_empty_cache_until_it_is_installed(api, kubeconfig):
    with Informer.kubernetes(kubeconfig, "Widget.example.com") as informer:
        eventually(lambda: "Widget" in (informer.problem or ""))
        assert not informer.wait_for_sync(0)
        api.define("Widget", "example.com")
        api.create(k8s.resource("example.com/v1", "Widget", "default", "one"))
        becomes(lambda: ([each.name for each in informer.list()], informer.problem), (["one"], None))


def test_a_missing_kubeconfig_is_a_problem_until_it_is_written(api, tmp_path):
    with Informer.kubernetes(tmp_path / "late.yaml", "Node") as informer:
        eventually(lambda: "late.yaml" in (informer.problem or ""))
        api.kubeconfig(tmp_path / "late.yaml")
        assert informer.wait_for_sync()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"kind": "*.apps"}, "kind: expected Kind or Kind.group"),
        ({"kind": "Pod", "label_selector": "a in"}, "label_selector"),
        ({"kind": "Pod", "namespaces": []}, "namespaces"),
    ],
)
def test_a_wrong_argument_is_named(arguments, cause):
    with pytest.raises(SettingsError, match=cause):
        Informer.kubernetes("prod.yaml", **arguments)


def test_the_example_in_the_docs_runs_without_redis_or_celery(api, kubeconfig, tmp_path):
    api.create(k8s.resource("v1", "Namespace", "", "shop"))
    spec = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
    api.create(k8s.resource("v1", "Service", "shop", "web") | {"spec": spec})
    assert "web {'app': 'web'}" in example_output(folder=tmp_path)
