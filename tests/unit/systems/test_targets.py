"""The targets and their clients, against the stand-ins over real HTTP."""

import json
import threading

import pytest

from bcs_sync.api.errors import NoAnswer, Refused, TargetError, Unconvertible
from bcs_sync.api.gate import WriteGate
from bcs_sync.api.target import Write
from bcs_sync.demo import samples
from bcs_sync.demo.cmdb import node
from bcs_sync.local.servers import free_port
from bcs_sync.model.keys import make_key
from bcs_sync.net.server import Request, Response
from tests.support.targets import FakeStorage, digests, storage_refusal, target_of
from tests.support.values import secret


def convert(target, kind, value):
    return target.converter(target.read_context())(make_key(kind, "n", "n"), json.dumps(value).encode())


def send(target, write):
    if error := target.apply([write], WriteGate(1)).outcomes[write.address]:
        raise error


def put(target, record, *, probably_exists):
    send(target, Write(record.address, record, probably_exists))


def delete(target, address):
    send(target, Write(address, None))


@pytest.fixture
def to_storage(storage):
    return target_of("storage", urls=[storage.url])


@pytest.fixture
def to_cmdb(cmdb):
    return target_of("cmdb", url=cmdb.url)


@pytest.mark.parametrize("name", ["a b", "50%", "%2F", "a?b=c", "a#b", "中文", "a+b", "$x:y", "..."])
def test_an_odd_name_reaches_its_own_record_and_no_other(storage, to_storage, name):
    storage.put("C", "secret", "shop/a", {})
    record = convert(to_storage, "secret", secret(name))
    put(to_storage, record, probably_exists=False)
    assert storage.records("C", "secret").keys() == {"shop/a", f"shop/{name}"}
    assert digests(to_storage)[record.address] == record.digest
    delete(to_storage, record.address)
    assert storage.records("C", "secret").keys() == {"shop/a"}


@pytest.mark.parametrize("segment", ["", ".", "..", "a/b"])
def test_a_name_that_has_no_address_is_never_sent(storage, to_storage, segment):
    for namespace, name in (("shop", segment), (segment, "web")):
        with pytest.raises(Unconvertible, match="storage cannot hold"):
            convert(to_storage, "secret", secret(name, namespace))
        with pytest.raises(TargetError):
            delete(to_storage, make_key("secret", namespace, name))
    assert storage.requests == []


def test_what_storage_rewrites_is_no_difference(to_storage):
    record = convert(to_storage, "secret", secret(content="price \uff045"))
    put(to_storage, record, probably_exists=False)
    assert digests(to_storage) == {record.address: record.digest}


def test_a_long_list_is_read_whole_even_while_records_go(storage, to_storage):
    for number in range(4500):
        storage.put("C", "secret", f"shop/{number:04}", {})

    def delete_between_pages(request):
        if "offset=0" not in request.path:
            storage.delete("C", "secret", f"shop/{len(storage.requests):04}")

    storage.fault = delete_between_pages
    assert len(list(to_storage.records())) == 4500


def test_a_record_without_a_namespace_is_not_ours(storage, to_storage):
    storage.application(Request("PUT", "/bcsstorage/v1/mesos/dynamic/cluster_resources/clusters/C/secret/a", {}, b"{}"))
    assert len(storage.records("C", "secret")) == 1
    assert list(to_storage.records()) == []


@pytest.mark.parametrize(
    "answer",
    [
        storage_refusal(1405085, []),
        Response(b'{"result": true, "code": 0, "data": null}'),
        Response(b'{"result": true, "code": 0, "data": [{"data": {}}]}'),
        Response(b"<html>"),
        Response(b"[]"),
        Response(b"", 500),
        Response(b"", 301),
    ],
)
def test_a_failed_list_is_never_an_empty_one(storage, to_storage, cmdb, to_cmdb, answer):
    storage.fault = cmdb.fault = lambda _: answer
    for read in (lambda: list(to_storage.records()), lambda: list(to_cmdb.records()), to_cmdb.read_context):
        with pytest.raises(TargetError, match=r"http://127\.0\.0\.1"):
            read()


def test_http_200_is_not_success(storage, to_storage):
    storage.fault = lambda _: storage_refusal()
    with pytest.raises(Refused, match="1405082"):
        put(to_storage, convert(to_storage, "secret", secret()), probably_exists=False)


def test_on_release_1_16_a_failed_delete_is_checked_with_a_read(storage, to_storage):
    storage.put("C", "secret", "shop/there", {})
    storage.fault = lambda request: request.method == "DELETE" and storage_refusal(1405084)
    delete(to_storage, "secret/shop/gone")
    with pytest.raises(Refused):
        delete(to_storage, "secret/shop/there")


def test_a_dead_or_failing_server_is_passed_over_and_then_avoided(storage):
    failing = FakeStorage()
    failing.fault = lambda _: Response(b"", 500)
    target = target_of("storage", urls=[f"http://127.0.0.1:{free_port()}", failing.url, storage.url])
    for name in "ab":
        put(target, convert(target, "secret", secret(name)), probably_exists=False)
    failing.stop()
    assert (len(storage.records("C", "secret")), len(failing.requests)) == (2, 1)


def test_a_write_that_times_out_is_reported_and_the_next_goes_elsewhere(storage):
    hanging, release = FakeStorage(), threading.Event()
    hanging.fault = lambda _: release.wait(30) and None
    target = target_of("storage", urls=[hanging.url, storage.url], timeout=1)
    record = convert(target, "secret", secret())
    with pytest.raises(NoAnswer, match="did not answer within 1 s"):
        put(target, record, probably_exists=False)
    put(target, record, probably_exists=True)
    release.set()
    hanging.stop()
    assert len(storage.records("C", "secret")) == 1


@pytest.mark.parametrize("guess", [True, False])
@pytest.mark.parametrize("exists", [True, False])
def test_a_pod_lands_whether_or_not_an_older_one_has_its_name(cmdb, to_cmdb, exists, guess):
    group = samples.taskgroup("shop", "web", 0)
    if exists:
        cmdb.add("C", f"shop/{group['ID']}", bk_pod_uuid="an earlier pod")
    record = convert(to_cmdb, "taskgroup", group)
    put(to_cmdb, record, probably_exists=guess)
    assert digests(to_cmdb) == {record.address: record.digest}
    assert len(cmdb.writes("C")) == (1 if guess == exists else 2)


def test_a_uuid_that_another_cluster_uses_is_refused_and_its_pod_left_alone(cmdb, to_cmdb):
    group = samples.taskgroup("shop", "web", 0)
    cmdb.add("other", f"shop/{group['ID']}")
    before, record = cmdb.pods("other"), convert(to_cmdb, "taskgroup", group)
    with pytest.raises(Refused, match="uuid in another"):
        put(to_cmdb, record, probably_exists=False)
    delete(to_cmdb, record.address)
    assert cmdb.pods("other") == before


def test_pods_are_listed_in_pages(cmdb, to_cmdb):
    for number in range(1100):
        cmdb.add("C" if number % 20 else "other", f"shop/{number}")
    assert len(digests(to_cmdb)) == 1045
    assert len(cmdb.requests) > 2


def test_the_topology_is_walked_by_object_type(cmdb, to_cmdb):
    business = cmdb.application.businesses[3]
    business["child"] = [node("region", 7, "bkbcs", *business["child"])]
    assert convert(to_cmdb, "taskgroup", samples.taskgroup("shop", "web", 0)).body["bk_module_id"] == 59


def test_an_unknown_business_and_a_missing_default_module_are_named(cmdb, to_cmdb):
    del cmdb.application.businesses[3]["child"][0]
    with pytest.raises(Unconvertible, match="no module bkbcs"):
        convert(to_cmdb, "taskgroup", samples.taskgroup("shop", "web", 0))
    cmdb.application.businesses.clear()
    with pytest.raises(TargetError, match="business 3; check biz_id"):
        to_cmdb.read_context()
