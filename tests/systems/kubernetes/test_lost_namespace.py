"""An account with a Role in each of two namespaces loses one of them while the fleet is stopped."""

import json
import tomllib

import pytest

from tests.support import ROOT
from tests.support import kubernetes as k8s
from tests.support.kube_fleet import ID, add_cluster, stored
from tests.support.waiting import becomes, eventually
from watcher import Informer

pytestmark = pytest.mark.long

RBAC, IP = "rbac.authorization.k8s.io/v1", "198.51.100.5"
BINDING = k8s.resource(RBAC, "RoleBinding", "south", "reader")


def bind(api, namespace):
    subject = {"kind": "ServiceAccount", "namespace": "default", "name": "tenant"}
    binding = {"roleRef": {"kind": "ClusterRole", "name": "reader"}, "subjects": [subject]}
    api.create(k8s.resource(RBAC, "RoleBinding", namespace, "reader") | binding)


def pod(namespace, name, ip):
    value = k8s.pod(namespace, name, "node-a")
    return value | {"status": value["status"] | {"podIP": ip, "hostIP": "192.0.2.10"}}


class TestAFleetThatHasLostANamespace:
    @pytest.fixture(scope="class")
    @classmethod
    def fleet(cls, class_fleet, api):
        fleet, rule = class_fleet, {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]}
        api.create(k8s.resource("v1", "ServiceAccount", "default", "tenant"))
        api.create(k8s.resource(RBAC, "ClusterRole", "", "reader") | {"rules": [rule]})
        for namespace in ("north", "south"):
            api.create(k8s.resource("v1", "Namespace", "", namespace))
            bind(api, namespace)
        for value in (dead := pod("north", "dead", IP), pod("south", "kept", "198.51.100.6")):
            api.create(value)
        api.kubeconfig(fleet.folder / "tenant.yaml", token=api.token_of("default", "tenant"))
        [cluster] = tomllib.loads((ROOT / "tests/cases/one-namespace-lost.toml").read_text())["clusters"]
        add_cluster(fleet, **cluster)
        fleet.start_roles()
        fleet.settle()
        becomes(lambda: set(fleet.cmdb.records("pod", "north")), {"dead"})
        fleet.stop()
        api.delete(BINDING)
        api.delete(dead)
        api.create(pod("north", "new", IP))
        fleet.start_roles()
        fleet.start("beat")
        fleet.settle()
        fleet.reconciled = fleet.run("reconcile")
        fleet.settle()
        return fleet

    def history(self, fleet, *arguments):
        return json.loads(fleet.run("history", "--json", *arguments, expect=None).stdout)

    def test_the_dead_pod_of_the_other_leaves_both_targets(self, fleet):
        assert set(stored(fleet, "Pod", "north")) == set(fleet.cmdb.records("pod", "north")) == {"new"}

    def test_its_records_stay(self, fleet):
        assert set(stored(fleet, "Pod", "south")) == set(fleet.cmdb.records("pod", "south")) == {"kept"}

    def test_status_names_it_and_nothing_fails(self, fleet):
        eventually(lambda: not fleet.found("no-beat"))
        assert f"{ID}: Kubernetes forbids reading Pod in south" in fleet.problems()
        assert all("south" in each and "forbids" in each for each in fleet.problems().splitlines()), fleet.problems()

    def test_reconcile_wait_and_diff_succeed_and_name_it(self, fleet):
        for done in (fleet.reconciled, fleet.run("wait"), fleet.run("diff")):
            assert "forbids reading Pod in south" in done.stderr

    def test_the_history_has_only_the_new_pod_on_the_ip(self, fleet):
        becomes(lambda: [each["name"] for each in self.history(fleet, "--ip", IP, "--at", "now")], ["new"])

    def test_the_history_has_a_gap_only_in_it(self, fleet):
        def lasting(*objects):
            return [each.get("namespace") for each in self.history(fleet, "--gaps", *objects) if not each["until"]]

        becomes(lasting, ["south"])
        assert lasting("Pod/north") == []
        assert [each["until"] for each in self.history(fleet, "Pod/south/kept")] == [None]

    def test_an_informer_syncs_the_other(self, fleet):
        with Informer.kubernetes(fleet.folder / "tenant.yaml", "Pod", namespaces=["north", "south"]) as informer:
            assert informer.wait_for_sync()
            assert ([each.name for each in informer.list()], "in south" in informer.problem) == (["new"], True)

    def test_it_catches_up_when_its_role_returns(self, fleet, api):
        api.delete(pod("south", "kept", ""))
        bind(api, "south")
        fleet.settle()
        becomes(lambda: (stored(fleet, "Pod", "south"), fleet.problems()), ({}, ""))
