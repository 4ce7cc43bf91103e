"""Upstream's synchronizer empties a guest namespace in CMDB whenever its record is written to storage."""

import json

import pytest

from bcs_sync.api import Write, WriteGate
from bcs_sync.fleet.targets import open_target
from bcs_sync.settings.whole import Settings
from tests.support.routes import route_of
from tests.support.targets import storage_refusal

CLUSTER, KEY = "BCS-K8S-40002", "Namespace//shop"
GUEST = {"annotations": {"io.tencent.bcs.projectcode": "red"}}


@pytest.fixture
def write(storage):
    """As a resync does, and a retry whose first answer was lost: without knowing what storage holds."""
    settings = Settings(clusters=[{"id": CLUSTER, "source": "kubernetes"}], storage={"urls": [storage.url]})
    target = open_target(route_of(settings, "storage"))

    def write(**metadata):
        content = json.dumps({"metadata": {"name": "shop", "resourceVersion": "1"} | metadata}).encode()
        return target.apply([Write(KEY, target.converter(None)(KEY, content))], WriteGate(4)).outcomes

    return write


@pytest.mark.parametrize("annotation", ["io.tencent.bcs.projectcode", "example.com/project"])
def test_a_guest_that_storage_has_right_is_not_written_again(storage, write, annotation):
    outcomes = [write(annotations={annotation: "red"}, resourceVersion=version) for version in "112"]
    assert (outcomes, len(storage.writes(CLUSTER))) == ([{KEY: None}] * 3, 1)


def test_a_guest_that_differs_is_written(storage, write):
    write(**GUEST)
    assert write(**GUEST, labels={"tier": "gold"}) == {KEY: None}
    assert storage.records(CLUSTER, "Namespace")["None/shop"]["metadata"]["labels"] == {"tier": "gold"}


def test_a_guest_that_cannot_be_read_fails_and_is_not_written(storage, write):
    storage.fault = lambda request: request.method == "GET" and storage_refusal()
    assert write(**GUEST)[KEY] is not None
    assert storage.writes(CLUSTER) == []


def test_a_namespace_that_names_no_project_is_written_again(storage, write):
    write()
    write()
    assert len(storage.writes(CLUSTER)) == 2
