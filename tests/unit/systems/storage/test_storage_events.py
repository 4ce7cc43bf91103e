"""Events as storage gets them."""

import orjson
import pytest

from bcs_sync.api import Setup, WriteGate, unreadable
from bcs_sync.settings.clusters import ConfiguredCluster
from bcs_sync.systems.storage.settings import Storage
from bcs_sync.systems.storage.target import StorageTarget
from tests.support import golden

RECORDED = [each["body"] for each in golden.load("today/k8s-watch")["requests"] if each["path"].endswith("/events")]


@pytest.fixture
def target(storage):
    return StorageTarget(
        Setup(Storage(urls=[storage.url]), ConfiguredCluster(id="BCS-K8S-40001", source="kubernetes"), ())
    )


def test_each_request_equals_that_of_the_recording(storage, target):
    entries = {f"Event//{number}": orjson.dumps(each["data"]) for number, each in enumerate(RECORDED)}
    assert target.append(entries, WriteGate(1)).outcomes == dict.fromkeys(entries)
    assert [each.json() for each in storage.requests] == RECORDED


@pytest.mark.parametrize("content", [b'{"metadata": {"name": "a"}}', unreadable("it is too large")])
def test_an_event_that_storage_cannot_take_is_not_sent(storage, target, content):
    assert target.append({"Event//a": content}, WriteGate(1)).outcomes["Event//a"]
    assert not storage.requests
