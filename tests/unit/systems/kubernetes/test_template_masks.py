"""A mask also covers the places where other kinds keep what it names."""

import json

import pytest

from bcs_sync.settings.idle import idle_settings
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.kubernetes.masks import Masks
from bcs_sync.systems.kubernetes.mirror import content_of
from bcs_sync.systems.kubernetes.settings import Mask
from tests.support import kubernetes as k8s

SPEC = {"containers": [{"name": "app", "env": [{"name": "PASSWORD", "value": "hunter2"}]}]}
TEMPLATE = {"metadata": {"labels": {"app": "web"}, "annotations": {"note": "private"}}, "spec": SPEC}
WORKLOAD = {"spec": {"replicas": 1, "template": TEMPLATE}}
BODIES = {
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "GameDeployment"), WORKLOAD),
    "ReplicationController": WORKLOAD,
    "CronJob": {"spec": {"jobTemplate": WORKLOAD}},
    "PodTemplate": {"template": TEMPLATE},
    "ControllerRevision": {"data": WORKLOAD},
    "RayCluster": {"spec": {"groups": [{"template": TEMPLATE}, {"template": TEMPLATE}]}},
    "Prometheus": {"spec": SPEC},
    "Runner": {"spec": {"podSpec": SPEC}},
}
ENV = {"kind": "Pod", "path": "spec.containers[*].env"}


def masked(kind, *masks, owner=None, **metadata):
    owner = owner and k8s.resource("apps/v1", owner, "shop", "web")
    value = k8s.resource("apps/v1", kind, "shop", "web", owner=owner, **metadata) | BODIES[kind]
    return content_of(json.loads(json.dumps(value)), Masks([Mask(**each) for each in masks], kind))[0].decode()


@pytest.mark.parametrize("path", ["spec.containers[*].env", "spec.containers.0.env", "$.spec.*[*].env"])
@pytest.mark.parametrize("kind", BODIES)
def test_a_mask_on_pods_takes_that_field_and_no_other_from_a_template(kind, path):
    without_env = masked(kind).replace('"env":[{"name":"PASSWORD","value":"hunter2"}],', "")
    assert masked(kind, ENV | {"path": path}) == without_env != masked(kind)


@pytest.mark.parametrize("kind", BODIES)
def test_a_mask_on_a_pods_whole_spec_empties_a_template(kind):
    assert "containers" in masked(kind)
    assert "containers" not in masked(kind, ENV | {"path": "spec"})


@pytest.mark.parametrize("change", [{"exact": True, "path": "spec.containers.0.env"}, {"namespace": "bank"}])
def test_an_exact_mask_or_one_for_another_namespace_leaves_a_template(change):
    assert masked("Deployment", ENV | change) == masked("Deployment")


def test_the_applied_copy_of_a_workload_goes_with_its_templates_field():
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(WORKLOAD), "team": "shop"}
    assert json.loads(masked("Deployment", ENV, annotations=annotations))["metadata"]["annotations"] == {"team": "shop"}


@pytest.mark.parametrize("kind", ["Deployment", "Prometheus"])
def test_a_mask_on_a_pods_metadata_leaves_the_workloads_own(kind):
    content = masked(kind, ENV | {"path": "metadata.annotations.note"}, annotations={"note": "public"})
    assert ("private" in content, "public" in content) == (False, True)


def test_a_mask_on_a_pods_status_leaves_a_workload_alone():
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": "{}"}
    content = masked("Deployment", ENV | {"path": "status"}, annotations=annotations)
    assert content == masked("Deployment", annotations=annotations)


@pytest.mark.parametrize("is_orphan", [False, True])
@pytest.mark.parametrize(
    ("owner", "kind"),
    [("Deployment", "ReplicaSet"), ("StatefulSet", "ControllerRevision"), ("GameDeployment", "ControllerRevision")],
)
@pytest.mark.parametrize("path", ["spec.template.spec.containers.env", "spec.template", "spec"])
def test_a_mask_on_a_workload_covers_its_revisions(owner, kind, path, is_orphan):
    assert "hunter2" in masked(kind)
    assert "hunter2" not in masked(kind, {"kind": owner, "path": path}, owner=None if is_orphan else owner)


def test_a_mask_on_a_cron_job_covers_its_jobs_alone():
    mask = {"kind": "CronJob", "path": "spec.jobTemplate.spec.template.spec.containers.env"}
    assert ["hunter2" in masked("Job", mask, owner=owner) for owner in ("CronJob", None)] == [False, True]


def test_a_mask_on_a_workloads_annotation_covers_the_copy_in_its_revision():
    mask = {"kind": "Deployment", "path": "metadata.annotations.token"}
    assert "t0ken" not in masked("ReplicaSet", mask, owner="Deployment", annotations={"token": "t0ken"})


@pytest.mark.parametrize(
    ("mask", "owner"),
    [({"kind": "Deployment", "path": "spec.replicas"}, "Deployment"), ({"kind": "Ingress", "path": "spec"}, None)],
)
def test_a_replica_set_keeps_what_is_its_own(mask, owner):
    assert json.loads(masked("ReplicaSet", mask, owner=owner))["spec"] == WORKLOAD["spec"]


def test_a_template_that_a_mask_on_pods_does_not_match_is_no_problem():
    masks = Masks([Mask(kind="Pod", path="spec.containers.args")], "Deployment")
    masks.apply(k8s.resource("apps/v1", "Deployment", "shop", "web") | WORKLOAD)
    assert masks.problems() == []


def test_a_mask_on_pods_has_an_effect_where_only_workloads_are_synced():
    table = {"id": "K", "source": "kubernetes", "kinds": ["Deployment"], "masks": [ENV]}
    assert idle_settings(Settings(clusters=[table])) == []


def test_explain_is_told_of_a_mask_that_covers_a_template():
    [cluster] = Settings(clusters=[{"id": "K", "source": "kubernetes", "masks": [ENV]}]).clusters
    assert cluster.masked_paths("Deployment", "shop") == ["spec.containers[*].env (of any pod template)"]
    assert cluster.masked_paths("Service", "shop") == []
