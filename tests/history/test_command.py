"""`history`, with a fleet that reads a Mesos and a Kubernetes cluster."""

import json
import sqlite3
from contextlib import closing

import pytest

from bcs_sync.demo import samples
from tests.support import kubernetes as k8s
from tests.support.kube_fleet import ID
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def fleet(module_fleet, api):
    fleet = module_fleet
    fleet.settings["cmdb"] = None
    fleet.mesos = fleet.add_cluster(biz_id=None)
    fleet.mesos.launch("shop", "web", 2)
    fleet.namespace = api.namespace()
    kubeconfig = str(api.kubeconfig(fleet.folder / "kubeconfig"))
    fleet.settings["clusters"].append({"id": ID, "source": "kubernetes", "kubeconfig": kubeconfig})
    fleet.watcher = fleet.start_roles()
    fleet.settle()
    eventually(lambda: fleet.run("history", "Node/node-a", expect=None).stdout.count("node-a"))
    return fleet


def history(fleet, *arguments):
    return json.loads(fleet.run("history", "--json", *arguments).stdout)


def test_a_taskgroup_is_found_by_its_ip(fleet):
    [row] = eventually(lambda: history(fleet, "--ip", "198.51.100.2", "--at", "now"))
    assert row | {"from": None} == {
        "cluster": fleet.mesos.id,
        "kind": "taskgroup",
        "namespace": "shop",
        "name": samples.taskgroup_id("shop", "web", 1),
        "ip": "198.51.100.2",
        "node": "node-1",
        "from": None,
        "until": None,
        "ips": ["198.51.100.2"],
        "node_ip": "192.0.2.2",
        "images": ["images.example.com/shop/web:1.4.0"],
    }


def test_a_pod_that_lived_for_a_moment_has_a_timeline_without_its_secrets(fleet, api):
    pod = k8s.pod(fleet.namespace, "brief", "node-a")
    api.create(pod)
    api.patch(pod, {"metadata": {"annotations": {"note": "hunter2"}}})
    api.delete(pod)
    shown = eventually(
        lambda: "deleted" in (text := fleet.run("history", f"Pod/{fleet.namespace}/brief").stdout) and text
    )
    assert all(word in shown for word in ("198.51.100.5", "node-a", "shop/app:1", "created", "metadata.annotations"))
    assert not any(b"hunter2" in file.read_bytes() for file in (fleet.folder / ".bcs-sync").glob("history.db*"))


def test_a_locked_database_delays_no_sync(fleet):
    with closing(sqlite3.connect(fleet.folder / ".bcs-sync/history.db", timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        [name] = fleet.mesos.launch("locked", "app", 1)
        eventually(lambda: f"locked/{name}" in fleet.mesos.stored(), timeout=10)
    assert eventually(lambda: history(fleet, "taskgroup/locked"))[0]["name"] == name


def test_a_restart_adds_a_gap_and_no_row(fleet):
    before = history(fleet)
    fleet.watcher.terminate()
    fleet.watcher.wait()
    fleet.watcher = fleet.start("watch")
    eventually(lambda: len([gap for gap in history(fleet, "--gaps") if gap["from"] and gap["until"]]) == 2)
    assert history(fleet) == before
    assert f"Gap: {ID} was not recorded from" in fleet.run("history", "--node", "node-a").stdout


def test_an_answer_that_is_cut_says_so(fleet):
    done = fleet.run("history", "--limit", "1", "--json")
    assert len(json.loads(done.stdout)) == 1
    assert "only the newest 1 are shown" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["--ip", "10.0.0"], "expected an address"),
        (["--at", "last night"], "--at: expected a time"),
        (["--at", "1h", "--since", "2h"], "cannot go with"),
        (["--since", "1h", "--until", "2h"], "ends before it begins"),
        (["--cluster", "BCS-K8S-4001"], f"did you mean {ID}?"),
    ],
)
def test_a_wrong_question_is_refused(fleet, arguments, error):
    assert error in fleet.run("history", *arguments, expect=2).stderr
