"""An operator gives only addresses, and takes over from bcs-k8s-watch and the synchronizer."""

import json
import re

import pytest
from redis import Redis

from tests.support import golden
from tests.support import kubernetes as k8s
from tests.support.kube_cmdb import synchronizer
from tests.support.kube_fleet import ID, stored
from tests.support.ledger import all_bytes_in
from tests.support.waiting import eventually

PASSWORD = "correct-horse-battery"
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def event(name):
    about = {"kind": "Pod", "namespace": "shop", "name": "web-1-a"}
    return k8s.resource("v1", "Event", "shop", name) | {"involvedObject": about, "reason": "Pulled", "type": "Normal"}


def claim(name):
    return k8s.resource("v1", "PersistentVolumeClaim", "shop", name) | {"spec": CLAIM}


def populate(api):
    api.define("GameDeployment", "tkex.tencent.com")
    web = k8s.workload("Deployment", "shop", "web", labels={"io.tencent.paas.creator": "ops"})
    replicas = k8s.workload("ReplicaSet", "shop", "web-1", owner=web)
    arena = k8s.workload("GameDeployment", "shop", "arena") | {"apiVersion": "tkex.tencent.com/v1"}
    for value in (
        k8s.resource("v1", "Namespace", "", "shop"),
        *(web, k8s.workload("Deployment", "shop", "idle"), replicas, arena),
        *(k8s.pod("shop", f"web-1-{letter}", "node-a", owner=replicas) for letter in "ab"),
        k8s.pod("shop", "arena-0", "node-a", owner=arena),
        k8s.pod("shop", "alone", "node-a"),
        claim("data"),
        k8s.resource("v1", "ConfigMap", "shop", "settings") | {"data": {"password": PASSWORD}},
        k8s.resource("v1", "ConfigMap", "kube-system", "settings") | {"data": {"password": PASSWORD}},
        event("before"),
    ):
        api.create(value)


def fill_storage(storage, api):
    """With the built-in kinds that bcs-k8s-watch sent in the recording, in the form that they had there."""
    sent = [each["body"]["data"] for each in golden.load("today/k8s-watch")["requests"] if each["method"] == "PUT"]
    for version, kind in {(each["apiVersion"], each["kind"]) for each in sent}:
        if kind == "Event" or version.startswith("example.com"):
            continue
        for value in api.call("GET", k8s.path_of(k8s.resource(version, kind, "", "")))["items"]:
            metadata = {name: each for name, each in value["metadata"].items() if name != "managedFields"}
            namespace, name = metadata.get("namespace", ""), metadata["name"]
            if namespace != "kube-system" and name != "kubernetes":
                storage.put(
                    ID, kind, f"{namespace}/{name}", value | {"apiVersion": version, "kind": kind, "metadata": metadata}
                )
    storage.put(ID, "Ingress", "shop/dead", k8s.resource("extensions/v1beta1", "Ingress", "shop", "dead"))


def pod_ids(fleet):
    return {name: pod["id"] for name, pod in fleet.cmdb.records("pod").items()}


def writes(fleet):
    return [each for each in fleet.storage.requests if each.method != "GET"] + fleet.cmdb.writes()


@pytest.fixture(scope="module")
def before(module_fleet, api):
    """What the operator sees before the first start."""
    fleet = module_fleet
    populate(api)
    fill_storage(fleet.storage, api)
    synchronizer.fill_from(fleet.use_kube_api(), api, uid=ID)
    del fleet.settings["shards"]
    fleet.settings["cmdb"] = {"url": fleet.cmdb.url}
    fleet.settings["clusters"] = [{"id": ID, "kubeconfig": api.kubeconfig(fleet.folder / "kubeconfig"), "biz_id": 3}]
    return {"check": fleet.run("check").stdout, "diff": fleet.run("diff", expect=1).stdout, "pod_ids": pod_ids(fleet)}


@pytest.fixture(scope="module")
def fleet(module_fleet, before):
    module_fleet.start("up")
    module_fleet.settle()
    return module_fleet


def test_diff_ends_with_a_summary_in_which_nothing_is_lost(before):
    for_storage, for_cmdb = before["diff"].split("Summary for ")[1:]
    for summary in (for_storage, for_cmdb):
        assert re.findall(r"(?:Get a new id|Deleted) +(\d+)", summary) == ["0", "0"]
    assert re.search(r"Stay as they are .*4 Pod", for_cmdb)
    assert "not among the synced kinds: 1 Ingress" in for_storage


def test_check_names_the_record_that_nobody_keeps(before):
    assert re.search(r"^warning .*nobody keeps them current \(1 Ingress\)", before["check"], re.MULTILINE)


def test_no_pod_gets_a_new_id(fleet, before):
    assert sorted(before["pod_ids"]) == ["alone", "arena-0", "web-1-a", "web-1-b"]
    assert pod_ids(fleet) == before["pod_ids"]


def test_nothing_is_deleted(fleet):
    assert all(server.requests for server in (fleet.storage, fleet.cmdb))
    assert [each.path for each in writes(fleet) if each.method == "DELETE"] == []


def test_status_is_healthy_and_names_only_the_dead_record(fleet):
    eventually(lambda: fleet.problems() == "")
    assert len(fleet.findings()) == 1
    assert fleet.found("unsynced-records", target="storage", counts={"Ingress": 1})


def test_a_second_reconciliation_writes_nothing(fleet):
    first = len(writes(fleet))
    assert {each["summary"] for each in json.loads(fleet.run("reconcile", "--json").stdout)} == {"in sync"}
    fleet.settle()
    assert len(writes(fleet)) == first


def test_events_go_on(fleet, api):
    api.create(event("after"))
    eventually(
        lambda: {each["data"]["metadata"]["name"] for each in fleet.storage.events(ID, "shop")} == {"before", "after"}
    )


def test_claims_and_game_workloads_are_kept_current(fleet, api):
    api.create(claim("logs"))
    eventually(lambda: set(stored(fleet, "PersistentVolumeClaim", "shop")) == {"data", "logs"})
    assert list(stored(fleet, "GameDeployment", "shop")) == ["arena"]


def test_the_password_is_in_no_target_and_not_in_redis(fleet):
    with Redis.from_url(fleet.redis.url) as client:
        in_redis = all_bytes_in(client)
    sent = b"".join(each.body for each in writes(fleet))
    on_disk = b"".join(file.read_bytes() for file in (fleet.folder / ".bcs-sync").iterdir() if file.is_file())
    for place in (in_redis, sent, on_disk):
        assert b"arena" in place
        assert PASSWORD.encode() not in place


def test_retire_deletes_the_record_that_nobody_keeps(fleet):
    assert "deleted 1 record\n" in fleet.run("retire", ID, "--kind", "ingress", "--purge").stdout
    eventually(lambda: json.loads(fleet.run("status", "--json").stdout)["notes"] == [])
    assert fleet.storage.records(ID, "Ingress") == {}
