"""A cluster without `source` has the one that its keys imply."""

import pytest

from bcs_sync.errors import SettingsError
from bcs_sync.settings.idle import idle_settings
from bcs_sync.settings.loading import validate

UID = "0b5f5a3e-6c1d-4f0e-9d58-2f6a7c3b1e90"


def load(folder, own, defaults=None, environ=None, **tables):
    tables |= {"clusters": [{"id": "A"} | own]} | ({"defaults": defaults} if defaults else {})
    return validate(tables, folder / "bcs-sync.toml", environ or {}, origin="test")


@pytest.mark.parametrize(
    ("own", "defaults", "source"),
    [
        ({"kubeconfig": "a.yaml"}, {}, "kubernetes"),
        ({"cluster_uid": UID}, {}, "kubernetes"),
        ({"context": "a"}, {"kubeconfig": "all.yaml"}, "kubernetes"),
        ({}, {"kubeconfig": "all.yaml"}, "kubernetes"),
        ({"kubeconfig": "a.yaml"}, {"zookeeper": "zk"}, "kubernetes"),
        ({"zookeeper": "zk"}, {"kubeconfig": "all.yaml"}, "zookeeper"),
        ({}, {"zookeeper": "zk", "kubeconfig": "all.yaml"}, "zookeeper"),
        ({"zookeeper": "zk"}, {"source": "kubernetes"}, "kubernetes"),
    ],
)
def test_the_keys_tell_the_source(tmp_path, own, defaults, source):
    assert load(tmp_path, own, defaults).clusters[0].source == source


def test_an_implied_source_takes_the_defaults_that_are_for_it(tmp_path):
    settings = load(tmp_path, {"kubeconfig": "a.yaml"}, {"extra_kinds": ["Ingress"], "watch_timeout": 7})
    [cluster] = settings.clusters
    assert (cluster.extra_kinds, cluster.events, cluster.watch_timeout) == (["Ingress"], True, 7)
    assert idle_settings(settings) == []


def test_a_variable_can_imply_it(tmp_path):
    settings = load(tmp_path, {}, environ={"BCS_SYNC_CLUSTERS__0__KUBECONFIG": "a.yaml"})
    assert settings.clusters[0].source == "kubernetes"


def test_a_table_of_an_included_file_can_imply_it(tmp_path):
    (tmp_path / "b.toml").write_text('[[clusters]]\nid = "B"\nkubeconfig = "b.yaml"\n')
    settings = load(tmp_path, {"zookeeper": "zk"}, include=["b.toml"])
    assert [each.source for each in settings.clusters] == ["zookeeper", "kubernetes"]


@pytest.mark.parametrize(
    ("own", "defaults"),
    [({}, {}), ({"namespaces": ["shop"], "type": "k8s"}, {}), ({"id": "BCS-MESOS-1"}, {"kubeconfig": "all.yaml"})],
)
def test_a_cluster_that_forgot_its_address_is_not_read_from_another(tmp_path, own, defaults):
    with pytest.raises(SettingsError, match="For Kubernetes, give `kubeconfig`"):
        load(tmp_path, own, defaults)
