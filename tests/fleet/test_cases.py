"""All the odd objects of `cases/` at once, from a real API server into storage and CMDB."""

import pytest

from tests.support import kubernetes as k8s
from tests.support.kube_cmdb.server import RELEASES, KubeCmdb
from tests.support.kube_fleet import ID, add_cluster, stored
from tests.support.waiting import becomes

OBJECTS = (
    "sidecar",
    "foreign-owner-with-builtin-kind",
    "mask-misses-kapp-copy",
    "number-past-int64",
    "same-kind-two-groups",
)


@pytest.fixture(scope="module")
def odd(api):
    api.create(k8s.resource("v1", "Namespace", "", "shop"))
    api.create(k8s.node("a", "192.0.2.11"))
    for kind, group in (("Certificate", "one"), ("Certificate", "two"), ("Service", "serving")):
        api.define(kind, f"{group}.example.com")
    for name in OBJECTS:
        for value in k8s.case(name):
            api.create(value)
    return api


@pytest.mark.parametrize("release", RELEASES)
def test_the_fleet_is_healthy_and_a_second_reconciliation_writes_nothing(fleet, odd, release):
    kinds = ["Secret", "CustomResourceDefinition", "Certificate.one.example.com"]
    masks = [{"kind": "Secret", "path": "data"}]
    add_cluster(fleet, odd.kubeconfig(fleet.folder / "prod.yaml"), extra_kinds=kinds, masks=masks)
    fleet.cmdb.application = KubeCmdb(release)
    for address in ("192.0.2.10", "192.0.2.11"):
        fleet.cmdb.application.add_host(address)
    fleet.start("up")
    fleet.settle()
    fleet.run("reconcile")
    becomes(fleet.problems, "")
    assert (fleet.cmdb.records("pod").keys(), stored(fleet, "Certificate", "shop").keys()) == (
        {"sidecar", "cache-0"},
        {"first"},
    )
    writes = fleet.storage.writes(ID), fleet.cmdb.writes()
    assert fleet.run("reconcile").stdout.count("in sync") == 2
    fleet.settle()
    assert (fleet.storage.writes(ID), fleet.cmdb.writes()) == writes
    assert not any(b"made-up" in each.body for each in writes[0])
