"""Patterns of clusters, and kubectl's names of kinds."""

import pytest

from bcs_sync.errors import SyncError
from bcs_sync.fleet.resolving import resolve
from bcs_sync.model.selection import Selection
from bcs_sync.report.scope import Scope
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.kubernetes.kinds import KUBERNETES_KINDS
from bcs_sync.systems.mesos.settings import SCHEDULER_KINDS

IDS = ("BCS-K8S-40001", "BCS-K8S-40002", "BCS-K8S-50001", "lab")
CLUSTERS = [{"id": each, "source": "kubernetes"} for each in IDS]


def chosen(pattern, **tables):
    return [route.cluster.id for route in Scope(resolve(Settings(clusters=CLUSTERS, **tables)), pattern).routes()]


@pytest.mark.parametrize(
    ("pattern", "places"),
    [("bcs-k8s-4*", [0, 1]), ("*000[1]", [0, 2]), (" lab , *-?0002,", [1, 3]), ("*,lab", [0, 1, 2, 3]), ("LAB", [3])],
)
def test_a_pattern_chooses_each_cluster_once(pattern, places):
    assert chosen(pattern) == [IDS[place] for place in places]


@pytest.mark.parametrize(
    ("pattern", "error"),
    [
        ("lab,prod-*", "no cluster matches 'prod-"),
        ("lab,BCS-K8S-4001", "did you mean"),
        ("", "unknown"),
        (",", "unknown"),
    ],
)
def test_a_part_that_matches_nothing_is_an_error(pattern, error):
    with pytest.raises(SyncError, match=error):
        chosen(pattern)


def test_the_known_clusters_of_a_pattern_count_while_a_provider_has_yet_to_answer():
    assert chosen("lab,BCS-K8S-6*", cluster_manager={"url": "http://127.0.0.1:1", "token": "t"}) == ["lab"]


@pytest.mark.parametrize(
    ("word", "kind"),
    [
        *(("pods", "Pod"), ("po", "Pod"), ("deploy", "Deployment"), ("deployments.apps", "Deployment")),
        *(
            ("endpoints", "Endpoints"),
            ("NS", "Namespace"),
            ("ingresses", "Ingress"),
            ("networkpolicies", "NetworkPolicy"),
        ),
    ],
)
def test_kubectls_names_are_taken(word, kind):
    assert Selection(word).among([*KUBERNETES_KINDS, "Ingress", "NetworkPolicy"]).kind == kind


@pytest.mark.parametrize(
    ("word", "kind"), [("service", "service"), ("Service", "Service"), ("svc", "Service"), ("taskgroups", "taskgroup")]
)
def test_in_a_mixed_fleet_the_spelling_decides(word, kind):
    assert Selection(word).among([*KUBERNETES_KINDS, *SCHEDULER_KINDS]).kind == kind


def test_another_groups_kind_is_not_taken_for_kubernetess_own():
    with pytest.raises(SyncError, match="unknown kind"):
        Selection("services.serving.knative.dev").among(KUBERNETES_KINDS)


def test_a_kind_that_is_not_synced_is_named_as_such():
    with pytest.raises(SyncError, match=r"no Secret is synced here.*extra_kinds"):
        Selection("secrets").among(KUBERNETES_KINDS)


def test_asking_for_config_maps_says_that_they_must_be_named():
    with pytest.raises(SyncError, match="A ConfigMap leaves its cluster only if `extra_kinds` or `kinds` names"):
        Selection("cm").among(["Pod"])


def test_a_kubeconfig_beside_the_wrong_source_is_not_blamed_on_a_missing_key():
    with pytest.raises(ValueError, match='a cluster with a kubeconfig needs source = "kubernetes"'):
        Settings(clusters=[{"id": "C", "source": "zookeeper", "kubeconfig": "prod.yaml"}])


@pytest.mark.parametrize("text", ["Pod/web-0", "Pod/default/web-0"])
def test_a_name_without_its_namespace_gets_the_whole_key(text):
    error = Selection.parse(text).not_found(["Pod/default/web-1", "Pod/shop/web-0"], where="lab")
    assert str(error).endswith("did you mean Pod/shop/web-0?")
