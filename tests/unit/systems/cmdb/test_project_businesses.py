"""A namespace's project gives its business."""

import json

import pytest

from bcs_sync.api.errors import Blocked, TargetError, WouldReplace
from bcs_sync.fleet.providers import Answer
from bcs_sync.fleet.roster import Roster, fleet_of
from bcs_sync.fleet.targets import open_target
from bcs_sync.model.objects import Replacing
from bcs_sync.settings.whole import Settings
from tests.support import kubernetes as k8s
from tests.support.gateway import REFUSALS
from tests.support.kube_cmdb.synchronizer import fill
from tests.support.kube_target import NODE, POD, SHOP, WEB, key_of, planned, target_for, write_all

SHARED = {"cmdb_fields": {"type": "SHARE_CLUSTER"}}


@pytest.fixture
def target(cmdb, gateway):
    gateway.projects |= {"red": "7", "blue": "8", "poor": "0"}
    return target_for(cmdb, gateway=gateway, **SHARED)


def shop_of(project, annotation="io.tencent.bcs.projectcode"):
    return k8s.resource("v1", "Namespace", "", "shop", annotations={annotation: project})


def businesses(cmdb):
    return [cmdb.records(table)[name]["bk_biz_id"] for table, name in (("namespace", "shop"), ("pod", "web-0"))]


@pytest.mark.parametrize(("project", "biz_id"), [("red", 7), ("poor", 3), ("unknown", 3), ("", 3)])
def test_a_namespace_that_is_newer_than_the_context_lands_in_its_projects_business(cmdb, target, project, biz_id):
    assert write_all(target, NODE, shop_of(project), WEB, POD, context=target.read_context()) == {}
    assert businesses(cmdb) == [biz_id, biz_id]
    assert planned(target, NODE, shop_of(project), WEB, POD) == {}


def test_a_pod_that_comes_before_its_namespace_makes_none(cmdb, target):
    assert "its project decides its business" in str(write_all(target, NODE, POD)[key_of(POD)])
    assert cmdb.records("namespace") == {}


def test_the_annotation_can_be_another(cmdb, gateway, target):
    target = target_for(cmdb, {"project_annotation": "example.com/project"}, gateway=gateway, **SHARED)
    assert write_all(target, NODE, shop_of("blue", "example.com/project"), POD) == {}
    assert businesses(cmdb) == [8, 8]


def test_the_settings_come_before_project_manager(cmdb, gateway, target):
    target = target_for(cmdb, gateway=gateway, businesses=[{"biz_id": 9, "projects": ["red"]}])
    assert write_all(target, NODE, shop_of("red"), POD) == {}
    assert (businesses(cmdb), gateway.requests) == ([9, 9], [])


def test_a_cluster_that_is_not_shared_keeps_all_in_its_own_business_and_asks_nobody(cmdb, gateway, target):
    target = target_for(cmdb, gateway=gateway)
    assert write_all(target, NODE, POD) == write_all(target, shop_of("red")) == {}
    assert (businesses(cmdb), gateway.requests) == ([3, 3], [])


def test_a_namespace_that_upstream_placed_is_equal(cmdb, gateway, target):
    fill(cmdb, objects := [NODE, shop_of("red"), WEB, POD], businesses={"shop": 7})
    assert planned(target_for(cmdb, gateway=gateway), *objects) == {}


def test_another_project_moves_the_namespace_only_with_leave(cmdb, target):
    write_all(target, NODE, shop_of("red"), WEB, POD)
    failures = write_all(target, shop_of("blue"), may_replace=Replacing.ITSELF, context=target.read_context())
    assert isinstance(failures[key_of(SHOP)], WouldReplace)
    assert planned(target, NODE, shop_of("blue"), WEB, POD)[key_of(SHOP)] == "replace bk_biz_id"
    assert write_all(target, shop_of("blue"), WEB, POD, may_replace=Replacing.WITH_DEPENDANTS) == {}
    assert businesses(cmdb) == [8, 8]


def test_a_failed_lookup_moves_nothing_stops_no_pod_and_is_named(cmdb, gateway, target):
    fill(cmdb, [NODE, SHOP, WEB], businesses={"shop": 7})
    gateway.fault = lambda _: REFUSALS[503]
    assert write_all(target, shop_of("blue"), POD, may_replace=Replacing.WITH_DEPENDANTS) == {}
    assert businesses(cmdb) == [7, 7]
    [(name, [remark])] = planned(target, NODE, shop_of("blue"), WEB, POD).items()
    assert name == "remarks"
    assert "project 'blue' is unknown: project-manager cannot tell" in remark


def test_after_a_failed_lookup_a_new_namespace_waits_with_its_pods(cmdb, gateway, target):
    gateway.fault = lambda _: REFUSALS[503]
    failures = write_all(target, NODE, shop_of("red"), POD)
    assert failures.keys() == {key_of(SHOP), key_of(POD)}
    assert all(isinstance(each, Blocked) and "project-manager" in str(each) for each in failures.values())
    assert cmdb.records("namespace") == {}


def test_a_cluster_with_its_own_business_is_not_registered_before_cluster_manager_has_answered(cmdb, gateway):
    cluster = {"id": "C", "source": "kubernetes", "biz_id": 3}
    settings = Settings(clusters=[cluster], cmdb={"url": cmdb.url}, cluster_manager=gateway.table)

    def failures(roster):
        return write_all(open_target(fleet_of(settings, roster).select(target="cmdb")[0]), shop_of("red"))

    assert "once cluster-manager has given its fields" in str(failures(Roster())[key_of(SHOP)])
    assert cmdb.writes() == []
    assert failures(Roster(answers={"cluster_manager": Answer({})})) == {}


def test_without_project_manager_a_guests_namespace_and_pods_stay_where_they_are(cmdb):
    fill(cmdb, objects := [NODE, shop_of("red"), WEB, POD], businesses={"shop": 7})
    assert planned(target_for(cmdb), *objects) == {}
    assert write_all(target_for(cmdb), *objects, may_replace=Replacing.WITH_DEPENDANTS) == {}
    assert cmdb.writes() == []


def checked(target, *namespaces):
    return target.plugin.check_for(lambda _: [(key_of(each), json.dumps(each).encode()) for each in namespaces])


def test_check_names_a_project_whose_business_is_missing(cmdb, target):
    assert "not yet registered" in checked(target, shop_of("red"))
    cmdb.application.businesses.remove(8)
    with pytest.raises(TargetError, match=r"project 'blue': CMDB has no business 8, has archived it"):
        checked(target, shop_of("blue"))


def test_check_names_a_project_that_cannot_be_looked_up(gateway, target):
    gateway.fault = lambda _: REFUSALS[503]
    with pytest.raises(TargetError, match=r"project 'red': project-manager cannot tell"):
        checked(target, shop_of("red"))


def test_check_names_a_recorded_guest_whose_business_is_missing(cmdb):
    fill(cmdb, [NODE, SHOP], businesses={"shop": 7})
    cmdb.application.businesses.remove(7)
    with pytest.raises(TargetError, match=r"namespace 'shop': CMDB has no business 7"):
        target_for(cmdb).check()
