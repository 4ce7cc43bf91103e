"""Kinds and their groups, as the settings name them."""

import pytest
from pydantic import ValidationError

from bcs_sync.settings.clusters import ConfiguredCluster
from tests.support.kube_fleet import ID


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        (["Certificate.one.example.com", "certificate.two.example.com"], "beside Certificate.one.example.com"),
        (["Service.serving.example.com"], "beside Kubernetes's own Service"),
        (["Job.batch.volcano.sh"], "beside Job.batch,"),
    ],
)
def test_two_kinds_of_one_name_are_refused(kinds, message):
    with pytest.raises(ValidationError, match=message):
        ConfiguredCluster(id=ID, source="kubernetes", extra_kinds=kinds)


def test_a_kind_that_is_named_twice_keeps_its_group():
    masks = [{"kind": "Quota.example.com", "path": "spec"}]
    cluster = ConfiguredCluster(
        id=ID, source="kubernetes", extra_kinds=["Quota.example.com", "Quota", "Job.batch"], masks=masks
    )
    assert cluster.kubernetes_kinds()["Quota"] == "example.com"


def test_a_mask_for_another_groups_kind_is_refused():
    with pytest.raises(ValidationError, match=r"Job\.batch\.volcano\.sh is not synced"):
        ConfiguredCluster(id=ID, source="kubernetes", masks=[{"kind": "Job.batch.volcano.sh", "path": "spec"}])
