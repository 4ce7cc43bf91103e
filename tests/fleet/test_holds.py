"""What a hold outlasts, and what it keeps. Each cluster loses 3 of 20 objects, which the guard alone would let go."""

import json
from types import SimpleNamespace

import pytest

from bcs_sync.demo import samples
from tests.support import kubernetes as k8s
from tests.support.fleet import own_fleet
from tests.support.waiting import becomes, eventually


def held(fleet, cluster):
    [state] = json.loads(fleet.run("status", "--json", "--cluster", cluster, expect=None).stdout)["clusters"]
    return {each["target"]: each["held"] for each in state["targets"]}


def put_pod(fleet, cluster, namespace, name):
    pod = k8s.pod(namespace, name, "node-a", owner=k8s.workload("StatefulSet", namespace, "web"))
    pod["status"]["hostIP"] = "192.0.2.1"
    fleet.storage.put(cluster, "Pod", f"{namespace}/{name}", pod)


def add_stored(fleet, number):
    """The three pods that will be held are all that their namespace has."""
    cluster = fleet.add_stored_cluster(f"BCS-K8S-4000{number}", kinds=["Namespace", "StatefulSet", "Pod"])
    for namespace, count in ((f"lost{number}", 3), (f"kept{number}", 17)):
        fleet.storage.put(cluster, "Namespace", f"/{namespace}", k8s.resource("v1", "Namespace", None, namespace))
        fleet.storage.put(cluster, "StatefulSet", f"{namespace}/web", k8s.workload("StatefulSet", namespace, "web"))
        for index in range(count):
            put_pod(fleet, cluster, namespace, f"web-{index}")
    return fleet.settings["clusters"][-1]


@pytest.fixture(scope="module")
def scene(tmp_path_factory, zookeeper):
    with own_fleet(tmp_path_factory.mktemp("fleet"), zookeeper) as fleet:
        fleet.use_kube_api().add_host("192.0.2.1")
        stored = {name: add_stored(fleet, n) for n, name in enumerate(("namespace", "kind", "retired", "parents"))}
        mesos = fleet.add_cluster(targets=["storage"])
        names = mesos.launch("shop", "web", 3)
        mesos.launch("game", "lobby", 17)
        mesos.save("service/shop/web", samples.exported_service("shop", "web"))
        mesos.save("secret/shop/web", samples.companions("shop", "web")["secret"])
        fleet.start_roles()
        fleet.settle()
        fleet.stop()

        for number in range(len(stored)):
            for index in range(3):
                fleet.storage.delete(f"BCS-K8S-4000{number}", "Pod", f"lost{number}/web-{index}")
        for name in names:
            mesos.delete(f"application/shop/web/{name}")
        mesos.delete("secret/shop/web")
        fleet.settings["guard"] = {"max_count": 0, "max_percent": 0}
        fleet.start_roles()
        becomes(lambda: len(fleet.found("deletions-held", count=3)), 5)
        del fleet.settings["guard"]
        fleet.run("reconcile")
        yield SimpleNamespace(fleet=fleet, mesos=mesos, **stored)


@pytest.fixture(scope="module")
def narrowed(scene):
    """Each edit is undone, and Redis is emptied in between."""
    fleet, before = scene.fleet, [dict(each) for each in scene.fleet.settings["clusters"]]
    scene.namespace["exclude_namespaces"] = ["lost0"]
    scene.kind["kinds"] = scene.retired["kinds"] = ["Namespace", "StatefulSet"]
    scene.mesos.settings["targets"] = ["cmdb"]
    for cluster in (scene.namespace, scene.kind, scene.retired):
        becomes(lambda each=cluster: held(fleet, each["id"]), {"cmdb": {}})
    eventually(lambda: fleet.run("retire", scene.retired["id"], "--kind", "Pod", "--keep", expect=None).returncode == 0)
    retire_other = ("retire", scene.mesos.id, "--kind", "configmap", "--keep")
    eventually(lambda: fleet.run(*retire_other, expect=None).returncode == 0)
    fleet.stop()
    fleet.redis.flush()
    fleet.settings["clusters"] = before
    fleet.start_roles()
    fleet.run("reconcile")
    fleet.settle()
    return scene


@pytest.mark.parametrize(("number", "excluded"), [(0, "namespace"), (1, "kind")])
def test_a_hold_outlasts_the_exclusion_of_its(narrowed, number, excluded):
    assert held(narrowed.fleet, getattr(narrowed, excluded)["id"]) == {"cmdb": {"Pod": 3}}
    assert len(narrowed.fleet.cmdb.records("pod", f"lost{number}")) == 3


def test_a_hold_and_its_cause_outlast_the_exclusion_of_its_target_and_the_retiring_of_another_kind(narrowed):
    [hold] = narrowed.mesos.found("deletions-held", target="storage", kind="taskgroup", count=3)
    assert (hold.values["reason"].code, len(narrowed.mesos.stored())) == ("guard-limit", 20)


def test_a_hold_outlasts_a_listing_that_lacks_its_record(narrowed):
    mesos, storage = narrowed.mesos, narrowed.fleet.storage
    storage.delete(mesos.id, "secret", "shop/web")
    assert mesos.reconcile()["storage"]["held"] == {"taskgroup": 3}
    storage.put(mesos.id, "secret", "shop/web", {})
    assert mesos.reconcile()["storage"]["held"] == {"secret": 1, "taskgroup": 3}


def test_retiring_a_kind_ends_its_holds(narrowed):
    assert held(narrowed.fleet, narrowed.retired["id"]) == {"cmdb": {}}


def test_the_parents_of_held_pods_stay_until_all_are_approved(narrowed):
    fleet, cluster = narrowed.fleet, narrowed.parents["id"]
    fleet.storage.delete(cluster, "StatefulSet", "lost3/web")
    fleet.storage.delete(cluster, "Namespace", "/lost3")
    fleet.run("reconcile", "--cluster", cluster)
    becomes(lambda: held(fleet, cluster), {"cmdb": {"Namespace": 1, "Pod": 3, "StatefulSet": 1}})
    fleet.settle("--cluster", cluster)
    assert fleet.run("failed", "--json", "--cluster", cluster).stdout.strip() == "[]"
    fleet.run("reconcile", "--cluster", cluster, "--allow-deletes")
    eventually(lambda: "lost3" not in fleet.cmdb.records("namespace"))


def test_held_taskgroups_keep_their_application_service_and_backends(narrowed):
    mesos = narrowed.mesos
    mesos.delete("application/shop/web")
    mesos.delete("service/shop/web")
    expected = {"application": 1, "exportservice": 1, "secret": 1, "service": 1, "taskgroup": 3}
    becomes(lambda: held(narrowed.fleet, mesos.id), {"storage": expected})
    mesos.reconcile()
    assert len(mesos.stored("exportservice")["shop/web"]["ports"][0]["backends"]) == 3
    mesos.reconcile("--allow-deletes")
    assert [len(mesos.stored(kind)) for kind in expected] == [1, 0, 0, 0, 17]
