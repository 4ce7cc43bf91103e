"""One fleet with examples/folder and the manual's source installed, used as an operator would."""

import json
import re
import subprocess
import sys
import tomllib
from contextlib import suppress

import pytest

from bcs_sync.api import make_key
from bcs_sync.demo import samples
from bcs_sync.model.words import counted
from tests.plugins.installing import fleet_with, install
from tests.plugins.test_folder import folder_at, put
from tests.support import ROOT
from tests.support import kubernetes as k8s
from tests.support.waiting import becomes, eventually

pytestmark = pytest.mark.long

K8S, NOTES = "BCS-K8S-40001", "NOTES-1"
MANUAL = (ROOT / "docs/plugins.md").read_text()


def example(start):
    """The block of docs/plugins.md that holds this text."""
    [block] = [each for each in re.findall(r"```\w+\n(.*?)```", MANUAL, flags=re.DOTALL) if start in each]
    return block


@pytest.fixture(scope="module")
def notes_package(tmp_path_factory):
    package = tmp_path_factory.mktemp("notes")
    (package / "notes_source.py").write_text(example("class NotesSource"))
    (package / "pyproject.toml").write_text(example('name = "notes-source"'))
    (package / "test_notes.py").write_text(example("class TestNotes"))
    install(package / "site", package)
    return package


@pytest.fixture(scope="module")
def running(tmp_path_factory, zookeeper, api, folder_site, notes_package):
    folder = tmp_path_factory.mktemp("installed")
    with fleet_with([folder_site, notes_package / "site"], folder, zookeeper, 39001) as fleet:
        fleet.mesos = fleet.add_cluster(biz_id=None, targets=["folder"])
        fleet.mesos.launch("shop", "web", 3)
        fleet.mesos.save_all({f"{kind}/shop/web": each for kind, each in samples.companions("shop", "web").items()})
        kubernetes = {"source": "kubernetes", "kubeconfig": api.kubeconfig(folder / "kubeconfig")}
        notes = tomllib.loads(example('source = "notes"'))
        fleet.settings["clusters"] += [
            {"id": K8S, "targets": ["folder"], "extra_kinds": ["Secret", "ConfigMap"]} | kubernetes,
            *notes.pop("clusters"),
        ]
        fleet.settings |= notes | {"folder": {"path": "objects"}, "metrics": {"listen": fleet.metrics_port}}
        fleet.settings["flower"]["basic_auth"] = "ops:flower-marker"
        write_notes(fleet, monday={"text": "hello"})
        fleet.start("up")
        fleet.settle()
        yield fleet


def write_notes(fleet, **notes):
    (draft := fleet.folder / "notes.draft").write_text(json.dumps(notes))
    draft.replace(fleet.folder / "notes.json")


def files(fleet, cluster, kind="*"):
    """By key."""
    found = {}
    for file in (fleet.folder / "objects" / cluster).glob(f"{kind}/*/[!.]*.json"):
        with suppress(FileNotFoundError):
            found[json.loads(file.read_text())["key"]] = file
    return found


def held(fleet, cluster, key):
    file = files(fleet, cluster).get(key)
    return file and json.loads(file.read_text())["object"]


def in_json(fleet, *arguments, expect=None):
    return json.loads(fleet.run(*arguments, "--json", expect=expect).stdout)


def test_the_manuals_source_passes_the_manuals_test(notes_package):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "test_notes.py"]
    done = subprocess.run(command, cwd=notes_package, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_every_kind_of_a_mesos_cluster_arrives_beside_the_settings_file(running):
    kinds = {key.partition("/")[0] for key in files(running, running.mesos.id)}
    assert kinds >= {"application", "taskgroup", "deployment", "service", "endpoint", "configmap", "secret"}


def test_a_kubernetes_object_comes_and_goes(running, api):
    api.create(value := k8s.resource("v1", "ConfigMap", "default", "colours") | {"data": {"sky": "blue"}})
    assert eventually(lambda: held(running, K8S, "ConfigMap/default/colours"))["data"] == {"sky": "blue"}
    api.delete(value)
    becomes(lambda: "ConfigMap/default/colours" in files(running, K8S), False)


def test_the_manuals_source_reaches_the_folder_and_storage(running):
    def in_both():
        stored = running.storage._call("GET", f"/bcsstorage/v1/k8s/dynamic/all_resources/clusters/{NOTES}/Note")
        return {each["resourceName"] for each in stored}, set(files(running, NOTES))

    write_notes(running, tuesday={"text": "later"})
    becomes(in_both, ({"tuesday"}, {"Note//tuesday"}))
    write_notes(running, monday={"text": "hello"})
    becomes(in_both, ({"monday"}, {"Note//monday"}))


def test_check_tries_the_plugins_and_finds_no_setting_idle(running):
    results = {each["subject"]: each["detail"] for each in in_json(running, "check", expect=0)}
    assert results[f"{NOTES} source"] == "read 1 objects from notes as a sample"
    assert results[f"{K8S} folder"] == "it answers"
    assert "settings" not in results


def test_check_says_why_the_folder_cannot_be_used(running):
    done = running.run("check", "--cluster", NOTES, expect=1, BCS_SYNC_FOLDER__PATH="notes.json")
    assert "notes.json is not a folder" in " ".join(done.stdout.split())


@pytest.mark.parametrize("source", ["mesos", "kubernetes"])
def test_diff_shows_an_edited_file_and_reconcile_repairs_it(running, source):
    cluster, key = (K8S, "Node//node-a") if source == "kubernetes" else (running.mesos.id, "service/shop/web")
    original = (file := files(running, cluster)[key]).read_text()
    edited = json.loads(original)
    edited["object"]["metadata"]["labels"]["stray"] = "yes"
    file.write_text(json.dumps(edited))
    [difference] = in_json(running, "diff", "--cluster", cluster)
    assert difference["fields"] == [{"path": "metadata.labels.stray", "target": "yes"}]
    running.run("reconcile", "--cluster", cluster)
    becomes(file.read_text, original)


@pytest.mark.parametrize("source", ["mesos", "kubernetes"])
def test_the_guard_holds_a_mass_deletion_until_it_is_approved(running, source):
    cluster, kind = (K8S, "Node") if source == "kubernetes" else (running.mesos.id, "taskgroup")
    before, target = set(files(running, cluster, kind)), folder_at(running.folder / "objects", cluster)
    for number in range(200):
        put(target, make_key(kind, "gone", f"stray-{number}"))
    [outcome] = in_json(running, "reconcile", "--cluster", cluster)
    assert outcome["held"] == {kind: 200}
    assert len(files(running, cluster, kind)) == len(before) + 200
    running.run("reconcile", "--cluster", cluster, "--allow-deletes", "--at-most", "200")
    becomes(lambda: set(files(running, cluster, kind)), before)


def test_explain_names_the_plugins_target(running):
    text = running.run("explain", "Note//monday", "--cluster", NOTES).stdout
    assert re.search(r"folder.*in sync", text, flags=re.IGNORECASE), text


def test_a_paused_folder_gets_nothing_until_it_is_resumed(running):
    narrowing, key = ("--cluster", running.mesos.id, "--target", "folder"), "secret/shop/late"
    running.run("pause", *narrowing)
    running.mesos.save(key, samples.companions("shop", "late")["secret"])
    eventually(
        lambda: f'bcs_sync_pending_changes{{cluster="{running.mesos.id}",target="folder"}} 1' in metrics(running)
    )
    assert key not in files(running, running.mesos.id)
    running.run("resume", *narrowing)
    eventually(lambda: key in files(running, running.mesos.id))


def metrics(fleet):
    return fleet.metrics().text


def test_the_page_and_the_metrics_show_the_plugins_target(running):
    eventually(lambda: f'bcs_sync_records{{cluster="{NOTES}",target="folder"}} 1' in metrics(running))
    eventually(lambda: '"folder"' in running.flower("/sync/state", auth=("ops", "flower-marker")).text)


def test_status_notices_another_value_in_a_plugins_table(running):
    assert (
        "another value for `folder`"
        in running.run("status", "--all", expect=None, BCS_SYNC_FOLDER__PATH="other").stdout
    )


def test_status_notices_another_value_of_a_key_that_a_source_adds(running):
    done = running.run("status", expect=None, BCS_SYNC_CLUSTERS__2__NOTES_FILE="other.json")
    assert "another value for `clusters`" in done.stdout


def test_a_worker_with_another_value_in_a_plugins_table_is_a_problem(running):
    running.settle()
    worker = running.start("worker", "--target", "folder", BCS_SYNC_FOLDER__PATH="other")
    try:
        eventually(lambda: "processes disagree on the setting `folder`" in running.problems())
    finally:
        worker.terminate()
        worker.wait(30)


def test_retire_purges_the_files_of_clusters_that_have_left(running):
    """The last, since it stops the fleet."""
    running.stop()
    (foreign := running.folder / "objects" / NOTES / "README").write_text("ours")
    running.settings["clusters"] = [each for each in running.settings["clusters"] if each["id"] == running.mesos.id]
    for cluster in (NOTES, K8S):
        count = len(files(running, cluster))
        assert f"{cluster} folder: {counted(count, 'record')}" in running.run("retire", cluster).stdout
        assert (
            f"{cluster} folder: deleted {counted(count, 'record')}" in running.run("retire", cluster, "--purge").stdout
        )
        assert files(running, cluster) == {}
    assert foreign.exists()
    assert files(running, running.mesos.id)
