"""A fleet takes a real API server's cluster over from the records that upstream's synchronizer would have left."""

import json

import pytest

from tests.support import kubernetes as k8s
from tests.support.gateway import REFUSALS
from tests.support.kube_cmdb.synchronizer import fill
from tests.support.kube_fleet import ID, add_cluster, limited_token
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
    rows = json.loads(fleet.run("diff", "--json", expect=None).stdout)
    return {f"{row['kind']}/{row['name']}": "replace" if row.get("replaces") else row["action"] for row in rows}


def test_the_first_sync_remakes_no_pod_and_old_values_go_only_on_request_and_approval(fleet, api):
    shop = api.namespace()
    fleet.settings["guard"] = {"max_count": 2, "max_percent": 0}
    add_cluster(fleet, api.kubeconfig(fleet.folder / "k.yaml"), targets=["cmdb"], namespaces=[shop])
    web = k8s.workload("Deployment", shop, "web", labels={"app.kubernetes.io/name": "web"})
    replicas, job = k8s.workload("ReplicaSet", shop, "web-5d", owner=web), k8s.resource("batch/v1", "Job", shop, "sum")
    job["spec"] = {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}}}
    pods = [running_pod(shop, name, owner=owner) for name, owner in (("web-0", replicas), ("sum-0", job), ("db", None))]
    fill(cmdb := fleet.cmdb, created(api, shop, web, replicas, job, *pods), uid=ID)
    api.patch(pods[2], {"metadata": {"labels": {"role": "leader"}}})
    before = ids(cmdb)
    assert differences(fleet) == {"Job/sum": "create", "Pod/db": "update"}

    fleet.start_roles()
    fleet.start("beat")
    fleet.settle()
    assert "in sync" in fleet.run("reconcile").stdout
    assert [each.path for each in cmdb.writes()] == ["/api/v3/createmany/kube/workload/job"]
    [problem] = fleet.problems().splitlines()
    assert f"Pod/{shop}/db: its inherited record differs in labels" in problem

    fleet.stop()
    fleet.settings["cmdb"]["replace_inherited_pods"] = True
    assert differences(fleet) == {f"Pod/{name}": "replace" for name in before}
    fleet.start_roles()
    fleet.start("beat")
    fleet.run("reconcile", expect=None)
    eventually(lambda: "deletion of 3 Pod records is held" in fleet.problems())
    assert ids(cmdb) == before
    fleet.run("reconcile", "--allow-deletes")
    eventually(lambda: len(set(ids(cmdb).values()) - set(before.values())) == 3)
    assert "hunter2" not in str(cmdb.application.tables) + fleet.log()
    becomes(fleet.problems, "")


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
