"""An upgrade from 5fd0914 with unchanged settings, although the defaults have changed."""

import json

import pytest
from redis import Redis

from tests.compatibility.stored import recorded
from tests.support import kubernetes as k8s
from tests.support.kube_fleet import ID
from tests.support.ledger import all_bytes_in
from tests.support.waiting import becomes, eventually

RBAC = "rbac.authorization.k8s.io/v1"


def use_old_rights(fleet, api):
    namespace, rights = "bcs-sync", "manifest"
    api.create(k8s.resource("v1", "ServiceAccount", namespace, rights))
    api.create(k8s.resource(RBAC, "ClusterRole", "", rights) | {"rules": recorded("5fd0914/rights")[rights]})
    subject = {"kind": "ServiceAccount", "namespace": namespace, "name": rights}
    binding = {"roleRef": {"kind": "ClusterRole", "name": rights}, "subjects": [subject]}
    api.create(k8s.resource(RBAC, "ClusterRoleBinding", "", rights) | binding)
    api.kubeconfig(fleet.folder / "kubeconfig", token=api.token_of(namespace, rights))


def upgrade(fleet):
    fleet.start_roles()
    fleet.start("beat")
    eventually(lambda: "shop/web-1-c" in fleet.storage.records(ID, "Pod"))  # it came while the fleet was stopped
    fleet.settle()
    fleet.run("reconcile")
    fleet.settle()
    return fleet


def deletions(fleet):
    assert fleet.storage.requests + fleet.cmdb.requests, "no target was called"
    return [each.path for each in fleet.storage.requests + fleet.cmdb.requests if each.method == "DELETE"]


def notes(fleet):
    return "\n".join(json.loads(fleet.run("status", "--json", expect=None).stdout)["notes"])


def config_maps_in_redis(fleet):
    with Redis.from_url(fleet.redis.url) as client:
        return b"configmap-marker" in all_bytes_in(client)


class TestWithTheOldRights:
    name = "5fd0914/plain"

    @pytest.fixture(scope="class")
    @classmethod
    def upgraded(cls, old_fleet, api):
        use_old_rights(old_fleet, api)
        assert config_maps_in_redis(old_fleet)
        return upgrade(old_fleet)

    @pytest.mark.beyond_redis
    def test_the_chart_gave_the_same_rights_as_the_manifest(self):
        manifest, chart = (
            {
                (group, resource, verb)
                for rule in recorded("5fd0914/rights")[rights]
                for group in rule["apiGroups"]
                for resource in rule["resources"]
                for verb in rule["verbs"]
            }
            for rights in ("manifest", "chart")
        )
        assert chart == manifest

    def test_the_fleet_is_healthy(self, upgraded):
        becomes(upgraded.problems, "")

    def test_check_passes(self, upgraded):
        upgraded.run("check")

    def test_no_record_is_deleted(self, upgraded):
        assert deletions(upgraded) == []

    def test_no_record_in_cmdb_gets_a_new_id(self, upgraded):
        for table, records in recorded("5fd0914/plain/outside")["cmdb"].items():
            assert {each["id"] for each in records} <= upgraded.cmdb.application.tables[table].keys(), table

    def test_only_a_new_pod_gets_the_operator_of_its_deployment(self, upgraded):
        operators = {name: pod["operator"] for name, pod in upgraded.cmdb.records("pod").items()}
        assert operators == {"web-1-a": ["admin"], "web-1-c": ["shop-team"]}

    def test_a_config_maps_record_stays_as_it_was(self, upgraded):
        assert upgraded.storage.records(ID, "ConfigMap")["shop/settings"]["data"] == {"password": "configmap-marker"}

    def test_a_config_maps_contents_leave_redis(self, upgraded):
        assert not config_maps_in_redis(upgraded)

    def test_status_says_how_to_retire_the_config_maps(self, upgraded):
        assert upgraded.found("former-kind", kind="ConfigMap")


class TestWithAllRights:
    name = "5fd0914/plain"

    @pytest.fixture(scope="class")
    @classmethod
    def upgraded(cls, old_fleet):
        return upgrade(old_fleet)

    def test_the_fleet_is_healthy(self, upgraded):
        becomes(upgraded.problems, "")

    def test_no_record_is_deleted(self, upgraded):
        assert deletions(upgraded) == []

    def test_the_kinds_that_are_now_usual_are_synced(self, upgraded):
        assert list(upgraded.storage.records(ID, "PersistentVolumeClaim")) == ["shop/data"]

    def test_events_are_sent(self, upgraded):
        eventually(lambda: "sent" in [each["data"]["metadata"]["name"] for each in upgraded.storage.events(ID)])


class TestWithAnEmptyRedis:
    """As when the upgrade restarts a Redis that keeps nothing on disk."""

    name = "5fd0914/plain"

    def test_no_record_is_deleted_and_the_fleet_is_healthy(self, old_fleet):
        old_fleet.redis.flush()
        becomes(upgrade(old_fleet).problems, "")
        assert deletions(old_fleet) == []


class TestAChangedConfigMapThatWaited:
    name = "5fd0914/busy"

    def test_it_leaves_redis_during_the_pause_and_is_never_written(self, old_fleet):
        old_fleet.start_roles()
        becomes(lambda: config_maps_in_redis(old_fleet), False)
        old_fleet.run("resume")
        eventually(lambda: "shop/web-1-c" in old_fleet.storage.records(ID, "Pod"))
        eventually(lambda: old_fleet.run("reconcile", "--cluster", ID, expect=None).returncode == 0)
        old_fleet.settle("--cluster", ID)
        assert [each.path for each in old_fleet.storage.writes(ID) if "/ConfigMap/" in each.path] == []


class TestThePodApiThatNoSettingNames:
    name = "5fd0914/pod-api"

    @pytest.fixture(scope="class")
    @classmethod
    def upgraded(cls, old_fleet):
        return upgrade(old_fleet)

    def test_a_new_pod_goes_through_the_pod_api(self, upgraded):
        assert sorted(upgraded.cmdb.pods(ID)) == ["shop/web-1-a", "shop/web-1-c"]

    def test_the_kube_api_is_never_called(self, upgraded):
        assert upgraded.cmdb.requests
        assert [each.path for each in upgraded.cmdb.requests if "/kube/" in each.path] == []

    def test_no_record_is_deleted(self, upgraded):
        assert deletions(upgraded) == []

    def test_the_fleet_is_healthy_and_asks_for_the_setting(self, upgraded):
        becomes(upgraded.problems, "")
        assert 'api = "pods"' in notes(upgraded)


class TestThePodApiWithAnEmptyRedis:
    name = "5fd0914/pod-api"

    def test_status_names_the_setting_and_no_record_is_deleted(self, old_fleet):
        old_fleet.redis.flush()
        old_fleet.start_roles()
        eventually(lambda: 'api = "pods"' in old_fleet.problems() + notes(old_fleet))
        assert deletions(old_fleet) == []
