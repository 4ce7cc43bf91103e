"""Go's decoding rules and the conversions, beyond what the recordings show."""

import json
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bcs_sync.systems.decoding import ShapeError
from bcs_sync.systems.mesos.reports import report
from tests.support.values import SAMPLES, damaged, nested


def convert(kind, value, zone=UTC):
    return report(kind, json.dumps(value).encode(), zone).data


def with_tasks(*tasks, **fields):
    return convert("taskgroup", {"ID": "g", "RunAs": "shop", "Taskgroup": list(tasks), **fields})


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("2021-06-15T08:00:00+00:00", "2021-06-15T08:00:00Z"),
        ("2021-06-15T08:00:00.500+08:00", "2021-06-15T08:00:00.5+08:00"),
        ("2021-06-15T08:00:10.000Z", "2021-06-15T08:00:10Z"),
        ("2021-06-15T08:00:00.1234567891Z", "2021-06-15T08:00:00.123456789Z"),
        (None, "0001-01-01T00:00:00Z"),
    ],
)
def test_times_keep_their_offset_and_lose_trailing_zeros(written, sent):
    assert convert("secret", {"metadata": {"creationTimestamp": written}})["metadata"]["creationTimestamp"] == sent


def test_unix_times_use_the_configured_zone():
    sent = convert("application", {"Created": 1623744000}, ZoneInfo("Asia/Shanghai"))
    assert (sent["createTime"], sent["lastUpdateTime"]) == ("2021-06-15T16:00:00+08:00", "1970-01-01T08:00:00+08:00")


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        ("secret", b"", "the node is empty"),
        ("secret", b'{"datas": hunter2', "not valid JSON at character 10"),
        ("secret", b"[1]", "expected an object, found a list"),
        ("secret", b'{"datas": {"a": "hunter2"}}', "datas.a: expected an object, found text"),
        ("secret", b'{"metadata": {"creationTimestamp": "2021-02-30T00:00:00Z"}}', "expected an RFC 3339 time"),
        ("service", b'{"spec": {"ports": [{}, {"servicePort": 80.5}]}}', "spec.ports.1.servicePort: expected a whole"),
        ("service", b'{"spec": {"ports": [{"servicePort": true}]}}', "found a boolean"),
        ("application", b'{"Instances": -1}', "Instances: expected a whole number from 0"),
        ("application", b'{"Created": 9223372036854775807}', "outside the years"),
        ("taskgroup", b'{"Taskgroup": [{"Privileged": "no"}]}', "Taskgroup.0.Privileged: expected a boolean"),
        pytest.param("taskgroup", b"[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_one_wrong_value_spoils_the_node_and_is_located_but_not_shown(kind, content, message):
    with pytest.raises(ShapeError, match=message) as raised:
        report(kind, content, UTC)
    assert "hunter2" not in str(raised.value)


def test_null_items_become_zeros_unless_they_are_nullable():
    spec = convert("service", {"spec": {"selector": {"a": None}, "clusterIP": [None], "ports": [None]}})["spec"]
    zero_port = {"name": "", "path": "", "protocol": "", "servicePort": 0}
    assert spec == {"selector": {"a": ""}, "clusterIP": [""], "ports": [zero_port]}
    assert convert("application", {"Pods": [None]})["pods"] == [None]


def test_an_optional_object_stays_when_empty_and_goes_when_null():
    assert convert("deployment", {"raw_json": {"constraint": {}}})["raw_json"]["constraint"] == {}
    assert "constraint" not in convert("deployment", {"raw_json": {"constraint": None}})["raw_json"]


def test_large_integers_stay_exact():
    assert convert("deployment", {"check_time": 2**53 + 1})["check_time"] == 2**53 + 1


def test_the_event_is_encoded_as_go_would():
    event = {"message": "<a&b> 中", "updateTaskResources": {"Resources": [{"Cpu": 2.0, "Mem": 0.5}]}, "ReloadTask": {}}
    assert with_tasks(BcsEventMsg=event)["bcsMessage"] == (
        '{"Id":0,"Type":null,"TaskGroupId":"","TaskID":null,"UpdateTaskResources":{"Resources":'
        '[{"TaskId":null,"ReqCpu":null,"ReqMem":null,"Cpu":2,"Mem":0.5}]},"ReloadTask":{},'
        '"Status":"","Message":"\\u003ca\\u0026b\\u003e 中","CompleteTime":0,"CreateTime":0}'
    )


def test_the_last_task_decides_labels_and_host_even_when_empty():
    first = {"Labels": {"a": "1"}, "AgentIPAddress": "192.0.2.1", "StatusData": '{"IPAddress": "198.51.100.1"}'}
    sent = with_tasks(first, {}, ObjectMeta={"labels": {"own": "1"}})
    assert "labels" not in sent["metadata"]
    assert "hostIP" not in sent
    assert sent["podIP"] == "198.51.100.1"


def test_without_tasks_a_taskgroup_keeps_its_own_labels():
    for sent in (
        with_tasks(ObjectMeta={"labels": {"own": "1"}}),
        with_tasks(None, ObjectMeta={"labels": {"own": "1"}}),
    ):
        assert sent["metadata"]["labels"] == {"own": "1"}
        assert "containerStatuses" not in sent


def test_unreadable_status_data_spoils_only_itself():
    [container] = with_tasks({"Message": "own", "StatusData": '{"Name": "c", "Pid": "x"}'})["containerStatuses"]
    assert (container["name"], container["message"], container["startTime"]) == ("", "own", "0001-01-01T00:00:00Z")


def test_reported_resources_need_a_data_class():
    [container] = with_tasks({"StatusData": '{"Resource": {"Cpus": 1}}'})["containerStatuses"]
    assert container["resources"] == {"limits": {}, "requests": {}}


@given(st.sampled_from(sorted(SAMPLES)), st.data())
def test_a_damaged_node_is_converted_or_refused_but_never_crashes(kind, data):
    try:
        sent = convert(kind, damaged(SAMPLES[kind], data))
    except ShapeError:
        return
    assert json.loads(json.dumps(sent, allow_nan=False))["metadata"].keys() >= {"name", "namespace"}


def test_a_lone_surrogate_becomes_the_replacement_character():
    content = rb'{"metadata": {"name": "\ud800 \ud83d\ude00 \\ud800"}}'
    assert report("secret", content, UTC).name == "\ufffd \U0001f600 \\ud800"


@pytest.mark.parametrize("kind", sorted(SAMPLES))
def test_odd_letter_case_and_unknown_fields_change_nothing(kind):
    odd = {name.swapcase(): value for name, value in SAMPLES[kind].items()} | {"unknown": nested(300)}
    assert convert(kind, odd) == convert(kind, SAMPLES[kind])


def test_of_two_spellings_of_a_field_the_later_counts():
    assert convert("deployment", {"status": "old", "STATUS": "new"})["status"] == "new"


def test_an_unsigned_number_may_use_all_64_bits():
    assert convert("application", {"Instances": 2**64 - 1})["buildedInstance"] == 2**64 - 1


@pytest.mark.parametrize("number", [2**64, 10**400])
def test_an_unsigned_number_past_64_bits_is_refused(number):
    with pytest.raises(ShapeError):
        convert("application", {"Instances": number})
