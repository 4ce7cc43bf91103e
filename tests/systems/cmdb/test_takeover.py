"""A fleet takes a real API server's cluster over from the records that upstream's synchronizer leaves."""

import json

import pytest

from tests.support import kubernetes as k8s
from tests.support.fleet import ledger_of, own_fleet
from tests.support.gateway import REFUSALS
from tests.support.kube_cmdb.synchronizer import fill, fill_from
from tests.support.kube_fleet import ID, add_cluster, limited_token
from tests.support.kube_target import action_of
from tests.support.waiting import becomes, eventually

pytestmark = pytest.mark.long

PROJECT = "io.tencent.bcs.projectcode"


def running_pod(namespace, name, **metadata):
    pod = k8s.pod(namespace, name, "node-a", **metadata)
    pod["status"]["hostIP"] = "192.0.2.10"
    return pod


def created(api, namespace, *values):
    """As the server has them, with the node and the namespace."""
    return [api.call("GET", "/api/v1/nodes/node-a"), api.call("GET", f"/api/v1/namespaces/{namespace}")] + [
        api.create(each) for each in values
    ]


def ids(cmdb):
    return {name: pod["id"] for name, pod in cmdb.records("pod").items()}


def differences(fleet):
    done = fleet.run("diff", "--json", expect=None)
    assert done.returncode in (0, 1), done.stderr  # with 2, it has left out what it could not read
    rows = json.loads(done.stdout)
    return {f"{row['kind']}/{row['name']}": action_of(row) for row in rows}


def orphan(api, workload, pod):
    """As the garbage collector does for `kubectl delete --cascade=orphan`."""
    api.patch(pod, {"metadata": {"ownerReferences": None}})
    api.delete(workload)


def other_writers(fleet):
    return [
        each.values["rewrites"] for code in ("rewritten-lately", "second-writer.rewrites") for each in fleet.found(code)
    ]


class TestAFleetThatTakesOver:
    """The tests follow each other, on one fleet."""

    @pytest.fixture(scope="class")
    @classmethod
    def taken(cls, tmp_path_factory, zookeeper, api):
        with own_fleet(tmp_path_factory.mktemp("takeover"), zookeeper) as fleet:
            cls.shop = shop = api.namespace()
            fleet.settings["guard"] = {"max_count": 2, "max_percent": 0}
            add_cluster(fleet, api.kubeconfig(fleet.folder / "k.yaml"), targets=["cmdb"], namespaces=[shop])
            web, cls.queue, gone = (k8s.workload("StatefulSet", shop, name) for name in ("web", "queue", "gone"))
            job = k8s.resource("batch/v1", "Job", shop, "sum")
            job["spec"] = {
                "template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}}
            }
            owners = {"web-0": web, "sum-0": job, "db": None, "queue-0": cls.queue, "gone-0": gone}
            cls.pods = {name: running_pod(shop, name, owner=owner) for name, owner in owners.items()}
            created(api, shop, web, cls.queue, gone, job, *cls.pods.values())
            fill_from(fleet.cmdb, api, uid=ID, namespaces=[shop])
            for name in ("db", "queue-0"):
                api.patch(cls.pods[name], {"metadata": {"labels": {"role": "leader"}}})
            orphan(api, gone, cls.pods["gone-0"])
            cls.before, cls.first_diff = ids(fleet.cmdb), differences(fleet)
            fleet.start_roles()
            fleet.start("beat")
            fleet.settle()
            yield fleet

    def remade(self, fleet):
        return {name for name, pod_id in ids(fleet.cmdb).items() if pod_id != self.before[name]}

    def test_diff_tells_beforehand_what_stays_and_what_gets_a_new_id(self, taken):
        assert self.first_diff == {
            "Job/sum": "create",
            "StatefulSet/gone": "delete",
            "Pod/db": "stays",
            "Pod/queue-0": "stays",
            "Pod/gone-0": "replace",
        }

    def test_only_the_pod_whose_workload_has_gone_is_remade(self, taken):
        becomes(lambda: taken.cmdb.records("workload/statefulSet").keys(), {"web", "queue"})
        assert self.remade(taken) == {"gone-0"}

    def test_pods_with_old_labels_are_a_note_and_no_problem(self, taken):
        taken.cmdb.requests.clear()
        assert "in sync" in taken.run("reconcile").stdout
        assert (taken.problems(), taken.cmdb.writes()) == ("", [])
        assert taken.found("inherited-records", counts={"Pod": 2})
        assert other_writers(taken) == []
        story = taken.run("explain", f"Pod/{self.shop}/db", expect=1).stdout
        assert "the record is inherited" in story
        assert "nothing, since the record that is there may stay" in story

    def test_they_stay_through_a_change_that_cmdb_does_not_record_and_an_emptied_redis(self, taken, api):
        api.patch(self.pods["db"], {"metadata": {"annotations": {"seen": "yes"}}})
        taken.settle()
        ledger_of(taken).flushall()
        taken.settle()
        assert taken.cmdb.writes() == []

    def test_a_pod_that_is_orphaned_later_leaves_its_workload(self, taken, api):
        orphan(api, self.queue, self.pods["queue-0"])
        becomes(lambda: taken.cmdb.records("workload/statefulSet").keys(), {"web"})
        assert self.remade(taken) == {"gone-0", "queue-0"}

    def test_status_names_another_writer_that_deletes_or_rewrites(self, taken):
        taken.settle()
        taken.run("reconcile")
        cmdb = taken.cmdb

        def meddle(method, route, body, code, key):
            cmdb._call(method, f"/api/v3/{route}", body)
            taken.run("reconcile")
            assert [(each.code, each.values["records"]) for each in other_writers(taken)] == [(code, key)]

        for name in ("gone-0", "queue-0"):
            body = {"data": [{"bk_biz_id": 3, "ids": [ids(cmdb)[name]]}]}
            meddle("DELETE", "deletemany/kube/pod", body, "other-deleted", f"Pod/{self.shop}/{name}")
        body = {"bk_biz_id": 3, "ids": [cmdb.records("workload/statefulSet")["web"]["id"]], "data": {"replicas": 9}}
        meddle("PUT", "updatemany/kube/workload/statefulSet", body, "other-rewrote", f"StatefulSet/{self.shop}/web")
        assert taken.found("second-writer.rewrites", daemon="bcs-bkcmdb-synchronizer")
        taken.settle()
        taken.run("reconcile")
        assert other_writers(taken) == []

    def test_old_values_go_on_request_and_approval_while_the_fleet_runs(self, taken):
        taken.settings["cmdb"]["replace_inherited_pods"] = True
        eventually(lambda: taken.found("deletions-held", kind="Pod", count=3))
        assert self.remade(taken) == {"gone-0", "queue-0"}
        taken.run("reconcile", "--allow-deletes")
        becomes(lambda: self.remade(taken), self.before.keys())
        assert "hunter2" not in str(taken.cmdb.application.tables) + taken.log()
        becomes(taken.problems, "")


def test_a_shared_cluster_follows_cluster_manager_and_its_projects_and_retires_in_its_tenant(fleet, api, gateway):
    (cmdb := fleet.use_kube_api()).add_host("192.0.2.10")
    fleet.settings["cluster_manager"] = gateway.table | {"tenants": ["default", "blue"]}
    fleet.settings["defaults"] = {"targets": ["cmdb"], "label_selectors": {"Namespace": "shared", "Pod": "shared"}}
    fleet.settings["defaults"]["kinds"] = ["Namespace", "Node", "Pod"]
    entry, gateway.tenants[ID] = gateway.add(ID, api, is_shared=True), "blue"

    def arrive(project):
        name = api.namespace(annotations={PROJECT: project}, labels={"shared": ""})
        api.create(running_pod(name, project, labels={"shared": ""}))

    def businesses():
        return {name: pod["bk_biz_id"] for name, pod in cmdb.records("pod").items()}

    gateway.projects["red"] = "7"
    arrive("red")
    fleet.start_roles()
    becomes(businesses, {"red": 7})
    assert cmdb.records("pod")["red"]["operator"] == [entry["creator"]]
    entry["clusterName"] = "renamed"
    becomes(lambda: cmdb.records("cluster").keys(), {"renamed"})

    gateway.projects["green"], gateway.fault = "8", lambda each: "/bcsproject/" in each.path and REFUSALS[503]
    arrive("green")
    eventually(lambda: "the business of project 'green' is unknown" in fleet.problems())
    gateway.fault = lambda _: None
    becomes(businesses, {"red": 7, "green": 8})
    assert [each for each in cmdb.writes() if each.method == "DELETE"] == []

    gateway.projects["red"] = "9"
    eventually(lambda: fleet.run("reconcile", expect=None) and businesses() == {"red": 9, "green": 8})
    cmdb.application.businesses.remove(6)
    gateway.projects["lost"] = "6"
    lost = api.namespace(annotations={PROJECT: "lost"}, labels={"shared": ""})
    assert "project 'lost': CMDB has no business 6" in fleet.run("check", expect=1).stdout
    api.patch(k8s.resource("v1", "Namespace", "", lost), {"metadata": {"labels": None}})
    entry["status"] = "DELETED"
    eventually(lambda: fleet.run("retire", ID, "--purge", expect=None).returncode == 0)
    assert not any(cmdb.application.tables.values())
    calls = [*cmdb.requests, *(each for each in gateway.requests if "/bcsproject/" in each.path)]
    assert {each.headers.get("x-bk-tenant-id") for each in calls} == {"blue"}


def test_an_account_of_one_namespace_syncs_its_custom_workloads_and_leaves_the_rest(fleet, api):
    shop, other = api.namespace(), api.namespace()
    api.define("Database", "workloads.example.com")
    add_cluster(
        fleet,
        api.kubeconfig(fleet.folder / "k.yaml", token=limited_token(api, shop)),
        targets=["cmdb"],
        namespaces=[shop],
        exclude_kinds=["Node", "Namespace"],
        extra_kinds=["Database.workloads.example.com"],
        custom_workloads=["Database"],
    )
    fill(cmdb := fleet.cmdb, created(api, other, running_pod(other, "theirs")), uid=ID)
    database = k8s.resource("workloads.example.com/v1", "Database", shop, "main")
    proxy, shards = (k8s.workload(kind, shop, kind.lower(), owner=database) for kind in ("Deployment", "StatefulSet"))
    replicas = k8s.workload("ReplicaSet", shop, "proxy-5d", owner=proxy)
    pods = [running_pod(shop, f"of-{each['kind'].lower()}", owner=each) for each in (database, shards, replicas)]
    created(api, shop, database, proxy, shards, replicas, *pods)

    def workloads():
        return {name: pod["ref"]["name"] for name, pod in cmdb.records("pod").items()}

    fleet.start_roles()
    expected = {"theirs": "pods", "of-database": "main", "of-statefulset": "main", "of-replicaset": "main"}
    becomes(workloads, expected)
    fleet.settle()
    assert (differences(fleet), cmdb.records("workload/deployment")) == ({}, {})

    api.patch(proxy, {"metadata": {"ownerReferences": None}})
    becomes(workloads, expected | {"of-replicaset": "deployment"})
    fleet.stop()
    fleet.settings["clusters"][0]["id"] = "BCS-K8S-2"
    eventually(lambda: fleet.run("retire", ID, "--purge", expect=None).returncode == 0)
    assert not any(cmdb.application.tables.values())
