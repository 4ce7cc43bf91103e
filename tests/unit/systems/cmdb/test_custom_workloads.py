"""Custom kinds as workloads, on the release that has them and on one that has not."""

import pytest

from bcs_sync.api.errors import TargetError
from tests.support import kubernetes as k8s
from tests.support.kube_cmdb.synchronizer import fill
from tests.support.kube_target import NODE, SHOP, apply, key_of, planned, serving, target_for, write_all

CUSTOM = {"extra_kinds": ["Database.example.com", "Queue.example.com"], "custom_workloads": ["Database", "Queue"]}
DATABASE = k8s.resource("example.com/v1", "Database", "shop", "main", labels={"a": "b"}) | {"spec": {"replicas": 2}}
QUEUE = k8s.resource("example.com/v1", "Queue", "shop", "main") | {"spec": {"replicas": "many"}}
SHARDS = k8s.workload("StatefulSet", "shop", "shards", owner=DATABASE)
SHARD = k8s.pod("shop", "shards-0", "node-a", owner=SHARDS)
SHARD["_workload"] = ["StatefulSet", "shards", "Database", "main", "example.com/v1"]
BROKER = k8s.pod("shop", "broker", "node-a", owner=QUEUE)
ALL = (NODE, SHOP, DATABASE, QUEUE, SHARDS, SHARD, BROKER)


@pytest.fixture
def cmdb(request):
    yield from serving(getattr(request, "param", "3.14.7"))


def workloads_of_pods(cmdb):
    kinds = {each["id"]: each["cr_kind"] for each in cmdb.application.tables["workload/customResource"].values()}
    return {
        name: kinds[pod["ref"]["id"]] if pod["ref"]["kind"] == "customResource" else pod["ref"]["kind"]
        for name, pod in cmdb.records("pod").items()
    }


def test_custom_workloads_of_one_name_each_get_their_own_pods_and_go_after_them(cmdb):
    assert write_all(target := target_for(cmdb, **CUSTOM), *ALL) == {}
    assert workloads_of_pods(cmdb) == {"shards-0": "Database", "broker": "Queue"}
    assert cmdb.records("workload/statefulSet") == {}
    assert planned(target, *ALL) == {}
    assert apply(target, gone=[DATABASE, QUEUE, BROKER]).keys() == {key_of(DATABASE)}
    assert apply(target, gone=[SHOP, DATABASE, SHARD]) == {}


def test_a_pod_that_comes_first_makes_its_custom_workload(cmdb):
    assert write_all(target := target_for(cmdb, **CUSTOM), NODE, SHOP, SHARD) == {}
    assert planned(target, NODE, SHOP, SHARD, DATABASE) == {key_of(DATABASE): "update labels replicas"}


def test_upstreams_empty_records_are_filled_in_place_also_at_another_api_version(cmdb):
    fill(cmdb, ALL, custom=CUSTOM["custom_workloads"])
    objects = [each | {"apiVersion": "example.com/v2"} if each is DATABASE else each for each in ALL]
    assert planned(target := target_for(cmdb, **CUSTOM), *objects) == {key_of(DATABASE): "update labels replicas"}
    assert write_all(target, *objects) == {}
    assert [each.method for each in cmdb.writes()] == ["PUT"]


def test_a_custom_kind_that_is_not_named_is_left_to_its_tool_with_its_pods(cmdb):
    fill(cmdb, ALL, custom=CUSTOM["custom_workloads"])
    target = target_for(cmdb, **CUSTOM | {"custom_workloads": ["Queue"]})
    assert planned(target, NODE, SHOP) == {key_of(BROKER): "delete", key_of(QUEUE): "delete"}
    assert "add its kind to extra_kinds and to custom_workloads" in str(write_all(target, SHARD)[key_of(SHARD)])


def test_the_same_kind_of_another_group_is_no_custom_workload(cmdb):
    pod = k8s.pod("shop", "other", "node-a", owner=QUEUE | {"apiVersion": "other.example/v1"})
    assert write_all(target_for(cmdb, **CUSTOM), NODE, pod) == {}
    assert workloads_of_pods(cmdb) == {"other": "pods"}


@pytest.mark.parametrize("cmdb", ["3.12.4"], indirect=True)
def test_a_release_without_them_says_so_and_gets_all_the_rest(cmdb):
    target = target_for(cmdb, **CUSTOM)
    with pytest.raises(TargetError, match=r"^this release of CMDB has no custom workloads; take out"):
        target.check()
    assert write_all(target, *ALL) == {}
    assert workloads_of_pods(cmdb) == {"shards-0": "statefulSet", "broker": "pods"}
    [(name, remarks)] = planned(target, *ALL).items()
    assert (name, ["has no custom workloads" in each for each in remarks]) == ("remarks", [True, True])
