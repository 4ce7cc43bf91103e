"""What is read from a cluster whose settings choose no kinds."""

import pytest

from bcs_sync.model.findings import Finding
from bcs_sync.settings.clusters import ConfiguredCluster
from bcs_sync.settings.idle import idle_patterns, idle_settings
from bcs_sync.settings.whole import Settings
from tests.support.routes import route_of

GAME = {"GameDeployment": "tkex.tencent.com/v1alpha1"}


def cluster(**keys):
    return ConfiguredCluster(**{"id": "K", "source": "kubernetes"} | keys)


def settings(tables=None, **keys):
    return Settings(clusters=[{"id": "K", "source": "kubernetes"} | keys], **tables or {})


def test_the_usual_kinds_are_upstreams_with_endpoints_and_autoscalers():
    assert set(cluster().kubernetes_kinds()) == {
        *("Namespace", "Node", "Pod", "Service", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"),
        *("CronJob", "PersistentVolume", "PersistentVolumeClaim", "StorageClass", "ResourceQuota", "LimitRange"),
        *("ReplicationController", "PodTemplate", "ControllerRevision", "Endpoints", "HorizontalPodAutoscaler"),
    }


@pytest.mark.parametrize(
    ("kind", "version"),
    [
        ("GameDeployment", "tkex.tencent.com/v1alpha1"),
        ("GameStatefulSet", "tkex.tencent.com/v1"),
        ("GeneralPodAutoscaler", "autoscaling.tkex.tencent.com/v1alpha1"),
        ("MultiClusterResourceQuota", "federation.bkbcs.tencent.com/v1"),
        ("BcsLogConfig", "bkbcs.tencent.com/v1"),
        ("FederatedDeployment", "types.kubefed.io/v1beta1"),
        ("Ingress", "extensions/v1beta1"),
    ],
)
def test_a_usual_kind_of_some_clusters_is_wanted_unless_kinds_are_chosen_or_it_is_excluded(kind, version):
    choices = [{}, {"kinds": ["Pod"]}, {"exclude_kinds": [kind]}]
    assert [cluster(**keys).wants(kind, version) for keys in choices] == [True, False, False]


@pytest.mark.parametrize(
    ("kind", "version"),
    [
        *[(kind, "types.kubefed.io/v1beta1") for kind in ("FederatedSecret", "FederatedConfigMap")],
        *[(kind, "bkbcs.tencent.com/v2") for kind in ("BcsSecret", "BcsConfigMap", "Task", "TaskGroup", "Version")],
    ],
)
def test_a_copy_of_a_secret_or_a_config_map_is_no_usual_kind(kind, version):
    assert not cluster().wants(kind, version)
    assert cluster(extra_kinds=[f"*.{version}"]).wants(kind, version)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        *[({"kinds": [pattern]}, False) for pattern in ("*.core", "*.core/v1")],
        *[({"extra_kinds": [name]}, True) for name in ("ConfigMap", "configmap.core", "ConfigMap.core/v1")],
    ],
)
def test_config_maps_are_read_only_by_name(keys, expected):
    assert ("ConfigMap" in cluster(**keys).with_found_kinds({"ConfigMap": "v1"}).kubernetes_kinds()) is expected


def test_only_a_kind_that_no_setting_asks_for_is_optional():
    found = GAME | {"BcsLogConfig": "bkbcs.tencent.com/v1"}
    chosen = cluster(extra_kinds=["Node", "*.batch", "*.bkbcs.tencent.com"], exclude_kinds=["ReplicaSet"])
    kinds = ["Pod", "Node", "Job", "ReplicaSet", "LimitRange", "Event", *found]
    assert list(filter(chosen.with_found_kinds(found).is_optional, kinds)) == ["LimitRange", "Event", "GameDeployment"]


def test_events_that_the_defaults_ask_for_are_not_optional():
    [chosen] = settings({"defaults": {"events": True}}).clusters
    assert (chosen.events, chosen.is_optional("Event")) == (True, False)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        *[(keys, True) for keys in ({}, {"extra_kinds": ["*.core"]}, {"kinds": ["Pod"], "events": True})],
        *[({key: ["event"]}, False) for key in ("kinds", "extra_kinds", "exclude_kinds")],
        *[(keys, False) for keys in ({"events": False}, {"kinds": ["Pod"]}, {"source": "storage", "type": "k8s"})],
    ],
)
def test_events_are_synced_with_the_usual_kinds(keys, expected):
    assert cluster(**keys).events is expected


@pytest.mark.parametrize("entry", ["ResourceQuota.a.io", "*.a.io"])
def test_a_custom_kind_that_is_synced_keeps_its_name_against_a_usual_one(entry):
    chosen = cluster(extra_kinds=[entry]).with_found_kinds({"ResourceQuota": "a.io/v1"})
    assert chosen.kubernetes_kinds()["ResourceQuota"] == "a.io"


@pytest.mark.parametrize("source", ["kubernetes", "storage"])
def test_cmdb_takes_a_game_kind_and_none_of_storages(source):
    tables = {"cmdb": {"url": "http://127.0.0.1:1", "api": "kube"}, "storage": {"urls": ["http://127.0.0.1:1"]}}
    whole = settings(tables, biz_id=3, source=source, type="k8s")
    kinds = route_of(whole, "cmdb", whole.clusters[0].with_found_kinds(GAME if source == "kubernetes" else {})).kinds
    assert "GameDeployment" in kinds
    assert kinds.isdisjoint({"ControllerRevision", "PersistentVolume"})


@pytest.mark.parametrize("tables", [{}, {"cmdb": {"url": "http://127.0.0.1:1", "api": "kube"}}])
def test_the_usual_kinds_cause_no_note(tables):
    whole = settings(tables, **{"biz_id": 3} if tables else {})
    assert idle_settings(whole) == idle_patterns(whole, whole.clusters) == []


@pytest.mark.parametrize("entry", ["Event", "GameDeployment", "BcsLogConfig.bkbcs.tencent.com", "*.types.kubefed.io"])
def test_excluding_a_usual_kind_has_an_effect(entry):
    assert idle_settings(settings(exclude_kinds=[entry])) == []


@pytest.mark.parametrize("patterns", [[], ["*.core"]])
@pytest.mark.parametrize(
    "keys", [{"masks": [{"kind": "ConfigMap", "path": "data"}]}, {"label_selectors": {"ConfigMap": "a"}}]
)
def test_a_key_for_config_maps_that_are_not_named_says_how_to_sync_them(keys, patterns):
    whole = settings(extra_kinds=patterns, **keys)
    [found] = idle_settings(whole)
    assert found.values["why"] == Finding("idle-kind-needs-naming", kind="ConfigMap")
    assert not any("ConfigMap" in str(each) for each in idle_patterns(whole, whole.clusters))


@pytest.mark.parametrize(
    "keys", [{"masks": [{"kind": "GameDeployment", "path": "spec"}]}, {"label_selectors": {"GameDeployment": "a"}}]
)
def test_a_key_for_a_usual_custom_kind_is_named_only_while_no_cluster_has_it(keys):
    whole = settings(**keys)
    assert idle_settings(whole) == idle_patterns(whole, [whole.clusters[0].with_found_kinds(GAME)]) == []
    assert len(idle_patterns(whole, whole.clusters)) == 1
