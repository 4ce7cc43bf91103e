"""Odd Kubernetes objects become records that storage takes and gives back equal, or are refused by name."""

import json

import pytest

from bcs_sync.api.errors import Unconvertible
from bcs_sync.fleet.targets import open_target
from bcs_sync.net.server import Request
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.kubernetes.objects import without_heartbeats
from tests.support.routes import route_of
from tests.support.values import nested

KEY = "Quota/shop/a"
PATH = "/bcsstorage/v1/k8s/dynamic/namespace_resources/clusters/C/namespaces/shop/Quota/a"


@pytest.fixture
def target(storage):
    cluster = {"id": "C", "source": "kubernetes", "extra_kinds": ["Quota"]}
    settings = Settings(clusters=[cluster], storage={"urls": [storage.url]})
    return open_target(route_of(settings, "storage"))


def convert(target, value):
    return target.converter(None)(KEY, json.dumps(value).encode())


def is_taken(storage, data):
    return json.loads(storage.application(Request("PUT", PATH, {}, json.dumps({"data": data}).encode())).body)["result"]


@pytest.mark.parametrize("number", [2**63 - 1, 2**63, 9223372036854776000, 2**64 - 1, 10**20, -(2**63) - 1, 1e16])
def test_a_large_number_lands_and_reads_back_equal(storage, target, number):
    record = convert(target, {"spec": [{"maximum": number}]})
    assert is_taken(storage, body := json.loads(record.body))
    assert target.read(KEY).digest == record.digest
    assert body["spec"][0]["maximum"] == (number if abs(number) < 2**63 else float(number))


@pytest.mark.parametrize(
    ("number", "taken"),
    [(2**63 - 1, True), (2**63, False), (2**64 - 1, False), (2**64, True), (-(2**63), True), (-(2**63) - 1, False)],
)
def test_the_stand_in_refuses_the_integers_that_storage_refuses(storage, number, taken):
    assert is_taken(storage, {"a": [number]}) == taken


def test_an_object_as_deep_as_storage_allows_lands(storage, target):
    assert is_taken(storage, json.loads(convert(target, nested(99)).body))


@pytest.mark.parametrize(
    ("value", "message"), [(nested(100), "the limit is 99 levels"), ({"spec": [{"a\0": 1}]}, "a key holds a NUL")]
)
def test_what_storage_cannot_hold_is_refused_before_it_is_sent(target, value, message):
    with pytest.raises(Unconvertible, match=message):
        convert(target, value)


def test_only_a_pod_loses_the_note_of_its_workload(target):
    value = {"_workload": "its own", "text": "\0"}
    assert json.loads(convert(target, value).body) == value


@pytest.mark.parametrize(("version", "spec"), [("coordination.k8s.io/v1", {}), ("cars.example/v1", {"renewTime": 1})])
def test_only_the_built_in_lease_has_a_heartbeat(version, spec):
    lease = {"apiVersion": version, "kind": "Lease", "metadata": {"resourceVersion": "1"}, "spec": {"renewTime": 1}}
    assert without_heartbeats(lease)["spec"] == spec


@pytest.mark.parametrize(("sent", "read_back"), [(1.0, 1), (1e17, 10**17), ("\uff04a\uff0e", "$a.")])
def test_a_value_that_storage_alters_is_sent_as_it_is_but_has_the_altered_digest(target, sent, read_back):
    record = convert(target, {"spec": sent})
    assert repr(json.loads(record.body)["spec"]) == repr(sent)
    assert record.digest == convert(target, {"spec": read_back}).digest
