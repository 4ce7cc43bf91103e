"""A cluster's fields, its tenant, its fixed host and its pods' operator, on both releases."""

import pytest

from bcs_sync.api.errors import Altered, TargetError
from bcs_sync.model.objects import Replacing
from bcs_sync.settings.clusters import ConfiguredCluster
from tests.support import kubernetes as k8s
from tests.support.kube_cmdb.synchronizer import fill
from tests.support.kube_target import NODE, POD, SHOP, WEB, dropping, key_of, planned, target_for, write_all

FIELDS = {
    "name": "arcade",
    "xid": "ext-1",
    "vpc": "vpc-1",
    "scheduling_engine": "k8s",
    "type": "INDEPENDENT_CLUSTER",
    "region": "south",
    "environment": "prod",
    "network_type": "",
    "version": "1.28.3",
    "network": ["10.0.0.0/8", ""],
}
CREATOR, UPDATER = "io.tencent.paas.creator", "io.tencent.paas.updater"


def cluster_in(cmdb):
    [cluster] = cmdb.application.tables["cluster"].values()
    return cluster


def test_a_cluster_without_any_object_is_registered_with_its_fields(cmdb):
    assert planned(target := target_for(cmdb, cmdb_fields=FIELDS)) == {"cluster//C": "create"}
    assert write_all(target) == {}
    assert cluster_in(cmdb).items() >= FIELDS.items()
    assert planned(target) == {}


def test_the_fields_that_upstream_gave_are_equal(cmdb):
    fill(cmdb, [], **FIELDS)
    assert planned(target_for(cmdb, cmdb_fields=FIELDS)) == {}


def test_changed_fields_are_updated_apart_from_those_that_cmdb_fixes(cmdb):
    fill(cmdb, [], **FIELDS)
    changes = {"version": "1.29.0", "region": "", "network": [], "type": "SHARE_CLUSTER"}
    target = target_for(cmdb, cmdb_fields=FIELDS | changes | {"vpc": "vpc-2"})
    assert planned(target) == {"cluster//C": "update network[0] network[1] region type version"}
    assert write_all(target) == {}
    assert cluster_in(cmdb).items() >= (FIELDS | changes).items()


@pytest.mark.parametrize("given", [{}, {"name": ""}, {"version": "1.28.3"}])
def test_a_field_that_is_not_given_is_left_alone(cmdb, given):
    fill(cmdb, [], **FIELDS)
    assert planned(target_for(cmdb, cmdb_fields=given)) == {}


def test_a_cluster_with_a_guest_stays_shared_and_says_why(cmdb):
    fill(cmdb, [NODE, SHOP], businesses={"shop": 7})
    failures = write_all(target_for(cmdb, cmdb_fields=FIELDS), NODE, SHOP, POD)
    assert failures.keys() == {"cluster//C"}
    assert "stays shared as long as another business" in str(failures["cluster//C"])
    assert (cluster_in(cmdb)["name"], cmdb.records("pod")["web-0"]["bk_biz_id"]) == ("arcade", 7)


def test_a_field_that_cmdb_drops_is_named(cmdb):
    dropping(cmdb, "region")
    [error] = write_all(target := target_for(cmdb, cmdb_fields=FIELDS)).values()
    assert isinstance(error, Altered)
    assert str(error).endswith(" region")
    assert error.digest == target.read("cluster//C").digest


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cmdb_fields": {"regoin": "a"}}, "did you mean region"),
        ({"cmdb_fields": {"version": 1.30}}, "version: expected text in quotes"),
        ({"cmdb_fields": {"type": "shared"}}, "expected INDEPENDENT_CLUSTER or SHARE_CLUSTER"),
        ({"custom_workloads": ["BkApp.example.com"]}, "the group goes in extra_kinds"),
        ({"tenant_id": "a\nb"}, "one line"),
    ],
)
def test_a_wrong_key_is_refused_by_name(keys, message):
    with pytest.raises(ValueError, match=message):
        ConfiguredCluster(id="C", source="kubernetes", **keys)


def test_each_cluster_is_written_as_its_own_tenant_and_that_tenants_user(cmdb):
    table = {"tenant_id": "system", "tenant_users": {"blue": "blue-admin"}}
    for cluster, sent in [({}, ("system", "admin")), ({"id": "D", "tenant_id": "blue"}, ("blue", "blue-admin"))]:
        cmdb.requests.clear()
        assert write_all(target_for(cmdb, table, **cluster), NODE, POD) == {}
        assert {(each.headers["x-bk-tenant-id"], each.headers["bk_user"]) for each in cmdb.requests} == {sent}


def test_with_host_id_new_nodes_go_to_that_host_and_rightly_bound_ones_stay(cmdb):
    write_all(target_for(cmdb), NODE)
    fixed, nodes = cmdb.add_host("192.0.2.99"), [NODE, k8s.node("b", "192.0.2.10"), k8s.node("c", "203.0.113.1")]
    assert write_all(target_for(cmdb, host_id=fixed), *nodes) == {}
    assert [each["bk_host_id"] for each in cmdb.records("node").values()] == [501, fixed, fixed]


def test_a_host_id_that_the_business_lacks_is_named_and_costs_no_record(cmdb):
    fill(cmdb, [NODE, SHOP, WEB, POD], host_id=cmdb.add_host("192.0.2.99"))
    target = target_for(cmdb, host_id=cmdb.add_host("192.0.2.98", biz_id=4))
    with pytest.raises(TargetError, match="business 3 has no host 503; check host_id"):
        target.check()
    assert "check host_id" in str(write_all(target, NODE, may_replace=Replacing.WITH_DEPENDANTS)[key_of(NODE)])
    assert cmdb.writes() == []


@pytest.mark.parametrize(
    ("of_pod", "of_workload", "of_namespace", "table", "cluster", "operator"),
    [
        ({CREATOR: "pod"}, {CREATOR: "a"}, {}, {}, {"operator": "z"}, "pod"),
        ({}, {CREATOR: "a", UPDATER: "b"}, {CREATOR: "c"}, {}, {"operator": "z"}, "a"),
        ({}, {CREATOR: "", UPDATER: "b"}, {CREATOR: "c"}, {}, {"operator": "z"}, "b"),
        ({}, {}, {UPDATER: "d"}, {}, {}, "d"),
        ({}, {}, {}, {}, {"operator": "z"}, "z"),
        ({}, {}, {}, {}, {}, "admin"),
        ({}, {CREATOR: "a"}, {}, {}, {}, "a"),
        ({}, {CREATOR: "a"}, {}, {"operator_chain": False}, {"operator": "z"}, "z"),
    ],
)
def test_a_new_pods_operator_is_the_first_in_the_chain(
    cmdb, of_pod, of_workload, of_namespace, table, cluster, operator
):
    write_all(target := target_for(cmdb, table, **cluster), NODE, SHOP, WEB)
    shop = k8s.resource("v1", "Namespace", "", "shop", labels=of_namespace)
    web = k8s.workload("StatefulSet", "shop", "web", labels=of_workload)
    assert write_all(target, shop, web, k8s.pod("shop", "web-0", "node-a", owner=web, labels=of_pod)) == {}
    assert cmdb.records("pod")["web-0"]["operator"] == [operator]


def test_a_pod_is_not_replaced_for_an_operator_that_the_chain_would_now_give(cmdb):
    web = k8s.workload("StatefulSet", "shop", "web", labels={CREATOR: "a"})
    write_all(target_for(cmdb, {"operator_chain": False}), *(objects := [NODE, SHOP, web, POD]))
    cmdb.requests.clear()
    assert write_all(target_for(cmdb), *objects, may_replace=Replacing.ITSELF) == {}
    assert (planned(target_for(cmdb), *objects), cmdb.writes()) == ({}, [])
