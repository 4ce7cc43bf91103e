import json
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bcs_sync.demo.cmdb import check, with_blanks
from bcs_sync.systems.cmdb.pods.facts import PodFacts, facts_of_pod, facts_of_stored_taskgroup, facts_of_taskgroup
from bcs_sync.systems.cmdb.pods.records import choose_module, pod_record
from tests.support import golden

ALL_CASES = golden.load("cmdb/pods")
CASES = [case for case in ALL_CASES if case["kind"] == "taskgroup"]
SET, MODULE = "set.bkcmdb.bkbcs.tencent.com", "module.bkcmdb.bkbcs.tencent.com"


def record(metadata=None, **fields):
    taskgroup = {"metadata": {"name": "0.web.shop.10001.1", "namespace": "shop", **(metadata or {})}, **fields}
    return pod_record(facts_of_taskgroup(taskgroup), cluster="BCS-MESOS-10001", biz_id=0, module_id=0)


def from_storage(case, zone=UTC):
    if case["kind"] == "Pod":
        facts = facts_of_pod(json.dumps(case["input"]), zone)
    else:
        facts = facts_of_stored_taskgroup(json.dumps(case["input"]))
    return pod_record(facts, cluster=case["cluster"], biz_id=0, module_id=0)


@pytest.mark.parametrize("case", ALL_CASES, ids=lambda case: case["input"]["metadata"]["name"])
def test_the_recorded_fields(case):
    pod = from_storage(case)
    check(with_blanks(pod))
    if case["record"]:
        assert pod.keys() == case["record"].keys()
        assert {name for name in pod if pod[name] != case["record"][name]} == set(case["faulty_fields"])
    else:
        assert (pod["bk_pod_containers"], pod["bk_pod_networkmode"], pod["bk_pod_status"]) == ("[]", "", "Staging")


def test_the_fields_that_upstream_loses_are_filled():
    cart, _, gate, tick, _ = (record(**case["input"]) for case in CASES)
    assert (cart["bk_host_innerip"], cart["bk_pod_start_time"]) == ("192.0.2.10", "2024-03-09 16:00:07")
    port = {"name": "http", "hostPort": 31080, "containerPort": 8080, "hostIP": "", "protocol": "tcp"}
    assert json.loads(cart["bk_pod_containers"])[0]["containerPort"] == [port]
    assert json.loads(gate["bk_pod_annotations"]) == {SET: "接入层", MODULE: "网关"}
    assert tick["bk_pod_create_time"] == ""


def test_a_kubernetes_pod_gets_what_upstream_loses_or_sends_wrong():
    pods = [(case["input"], from_storage(case)) for case in ALL_CASES if case["kind"] == "Pod"]
    for source, pod in pods:
        containers = json.loads(pod["bk_pod_containers"])["containers"]
        assert [each["image"] for each in containers] == [each["image"] for each in source["spec"]["containers"]]
        assert pod["bk_host_innerip"] == source["status"].get("hostIP", "")
    assert {pod["bk_pod_labels"] for source, pod in pods if "labels" not in source["metadata"]} == {"{}"}
    [bare, *_] = [pod for source, pod in pods if "ownerReferences" not in source["metadata"]]
    assert (bare["bk_pod_workloadtype"], bare["bk_pod_workloadname"]) == ("Pod", bare["bk_pod_name"])


def test_a_pods_fields_may_be_in_any_letter_case():
    facts = facts_of_pod(b'{"Metadata": {"NAME": "web"}, "status": {"podIp": "192.0.2.1"}, "other": 1}', UTC)
    assert (facts.name, facts.pod_ip) == ("web", "192.0.2.1")


def test_a_stored_taskgroups_fields_may_be_in_any_letter_case():
    facts = facts_of_stored_taskgroup(b'{"metadata": {"Name": "0.web.shop.10001.1"}, "HostIP": "192.0.2.1"}')
    assert (facts.name, facts.host_ip) == ("0.web.shop.10001.1", "192.0.2.1")


def test_a_kubernetes_time_is_put_in_the_configured_zone():
    case = {"kind": "Pod", "cluster": "C", "input": {"metadata": {"creationTimestamp": "2024-03-09T16:00:07Z"}}}
    pod = from_storage(case, ZoneInfo("Asia/Shanghai"))
    assert (pod["bk_pod_create_time"], pod["bk_pod_start_time"]) == ("2024-03-10 00:00:07", "")


def test_a_start_time_keeps_its_wall_clock_and_zero_is_no_time():
    assert record(startTime="2024-03-10T01:30:00+08:00")["bk_pod_start_time"] == "2024-03-10 01:30:00"
    assert record(startTime="1970-01-01T08:00:00+08:00")["bk_pod_start_time"] == ""


def test_a_missing_workload_is_taken_from_the_id():
    assert record()["bk_pod_workloadname"] == "web"
    assert record({"name": "bare"})["bk_pod_workloadname"] == "bare"


def test_blanks_are_escaped_and_nothing_is_lost():
    text = record({"labels": {"a b": "nightly report"}})["bk_pod_labels"]
    assert " " not in text
    assert json.loads(text) == {"a b": "nightly report"}


@pytest.mark.parametrize(("size", "kept"), [(1980, {"app", "big"}), (1981, {"app"})])
def test_the_largest_pairs_go_first_and_only_when_they_must(size, kept):
    assert json.loads(record({"labels": {"app": "w", "big": "x" * size}})["bk_pod_labels"]).keys() == kept


def test_a_lone_empty_label_is_left_out():
    assert record({"labels": {"a": ""}})["bk_pod_labels"] == "{}"
    assert record({"labels": {"a": "", "b": "1"}})["bk_pod_labels"] == '{"a":"","b":"1"}'


def test_ports_go_before_containers_do():
    container = {"name": "c", "containerPort": [{"name": "p"}] * 20}
    assert [
        each["containerPort"] for each in json.loads(record(containerStatuses=[container] * 2)["bk_pod_containers"])
    ] == [None] * 2
    assert len(json.loads(record(containerStatuses=[container] * 40)["bk_pod_containers"])) == 22


def test_only_ipv4_addresses_are_kept():
    pod = record(podIP="2001:db8::1", hostIP=" 192.0.2.1 ")
    assert (pod["bk_pod_ip"], pod["bk_host_innerip"]) == ("", "192.0.2.1")


def test_long_names_stay_distinct():
    assert record({"name": "名" * 99 + "a"})["bk_pod_uuid"] != record({"name": "名" * 99 + "b"})["bk_pod_uuid"]


@pytest.mark.parametrize(
    ("annotations", "module"),
    [
        ({}, 1),
        ({SET: "a.b", MODULE: "c"}, 2),
        ({SET: "a", MODULE: "b.c"}, 3),
        ({SET: "a"}, 1),
        ({SET: "a", MODULE: "c"}, 1),
    ],
)
def test_the_module_comes_from_both_annotations_or_is_the_default(annotations, module):
    modules = {("bkbcs", "bkbcs"): 1, ("a.b", "c"): 2, ("a", "b.c"): 3}
    assert choose_module(PodFacts(annotations=annotations), modules) == module


TEXT = st.builds(lambda text, times: text * times, st.text(max_size=6), st.sampled_from([1, 1, 60, 700]))
NAME, PAIRS = TEXT.filter(bool), st.dictionaries(TEXT, TEXT, max_size=4)


@given(
    metadata=st.fixed_dictionaries({"name": NAME, "namespace": NAME, "labels": PAIRS, "annotations": PAIRS}),
    fields=st.fixed_dictionaries({"rcname": TEXT, "status": TEXT, "podIP": TEXT | st.ip_addresses().map(str)}),
    containers=st.lists(st.fixed_dictionaries({"name": TEXT, "networkMode": TEXT}), max_size=3),
)
def test_every_record_is_accepted_and_reads_back_unchanged(metadata, fields, containers):
    pod = record(metadata, containerStatuses=containers, **fields)
    check(pod)
    assert with_blanks(pod) == pod
