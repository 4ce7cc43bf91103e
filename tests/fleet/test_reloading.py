"""Settings that change under real roles. They come as Kubernetes mounts them: behind one link, which is swapped."""

import json
import os
import re
import signal
from itertools import count
from pathlib import Path

import pytest
import tomli_w

from bcs_sync.net.server import Response
from tests.support.fleet import ledger_of
from tests.support.waiting import becomes, eventually

_versions = count()


class Mount:
    def __init__(self, fleet):
        self.fleet, self.folder = fleet, fleet.folder / "mount"
        self.folder.mkdir()
        self.main = fleet.settings | {"include": ["conf.d/*.toml"], "defaults": {"targets": ["storage"]}}
        self.main["storage"] = {"urls": [fleet.storage.url], "token_file": "token"}
        self.main["flower"] = self.main["flower"] | {"basic_auth_file": "login"}
        self.main["metrics"] = {"listen": fleet.metrics_port}
        self.main["liveness_dir"] = str(fleet.folder / "alive")
        del self.main["clusters"]
        self.files = {"token": "first-token", "login": "ops:first"}
        for name in ("bcs-sync.toml", "conf.d", *self.files):
            (self.folder / name).symlink_to(f"..data/{name}")
        self.variables = {"BCS_SYNC_CONFIG": str(self.folder / "bcs-sync.toml")}

    @property
    def login(self):
        return tuple(self.files["login"].split(":"))

    def add_cluster(self):
        mesos = self.fleet.add_cluster()
        mesos.launch("shop", f"web{mesos.id[-5:]}", 1)
        self.files[f"conf.d/{mesos.id}.toml"] = {"clusters": [mesos.settings]}
        return mesos

    def swap(self):
        version = self.folder / f"..{next(_versions)}"
        (version / "conf.d").mkdir(parents=True)
        for name, content in ({"bcs-sync.toml": self.main} | self.files).items():
            (version / name).write_text(content if isinstance(content, str) else tomli_w.dumps(content))
        (self.folder / "..new").symlink_to(version.name)
        (self.folder / "..new").replace(self.folder / "..data")

    def hang_up(self):
        self.swap()
        self.up.send_signal(signal.SIGHUP)

    def run(self, *arguments, expect=0):
        return self.fleet.run(*arguments, expect=expect, **self.variables)

    def status(self):
        return json.loads(self.run("status", "--json", expect=None).stdout)

    def epoch(self, mesos):
        return ledger_of(self.fleet).hget(f"bcs:{{{mesos.id}}}:meta", "epoch")

    def children(self):
        return set(Path(f"/proc/{self.up.pid}/task/{self.up.pid}/children").read_text().split())

    def syncs(self, mesos):
        mesos.launch("shop", name := f"app{next(_versions)}", 1)
        return eventually(lambda: any(name in each for each in mesos.stored()))


@pytest.fixture(scope="module")
def running(module_fleet):
    store = module_fleet.storage.application  # behind the gateway, which a token implies
    module_fleet.storage.application = lambda each: store(
        each._replace(path=each.path.replace("/bcsapi/v4/storage", "/bcsstorage/v1"))
    )
    mount = Mount(module_fleet)
    mount.first = mount.add_cluster()
    mount.swap()
    mount.up = module_fleet.start("up", **mount.variables)
    mount.run("wait", "--timeout", "60")
    return mount


@pytest.fixture
def mount(running):
    running.fleet.storage.fault = None
    return running


def test_a_cluster_comes_and_goes_without_disturbing_another(mount):
    fleet, first = mount.fleet, mount.first
    epoch, asked = mount.epoch(first), len(fleet.storage.requests)
    second = mount.add_cluster()
    mount.swap()
    mount.run("pause", "--cluster", second.id)
    assert mount.run("resume", "--cluster", second.id).stdout.count("resumed") == 1
    eventually(second.stored)
    eventually(lambda: second.id in fleet.metrics().text)
    eventually(lambda: second.id in fleet.flower("/sync/state", auth=mount.login).text)
    del mount.files[f"conf.d/{second.id}.toml"]
    mount.swap()
    eventually(lambda: f"{second.id}: it left the list" in fleet.log())
    assert (len(second.stored()), mount.epoch(first)) == (1, epoch)
    assert [
        each.path for each in fleet.storage.requests[asked:] if first.id in each.path and "limit=1" not in each.path
    ] == []


def test_a_change_of_how_long_the_history_is_kept_restarts_no_reader(mount):
    epoch, logged = mount.epoch(mount.first), len(mount.fleet.log())
    mount.main["history"] = {"keep_days": 7}
    witness = mount.add_cluster()  # its record shows that the watcher has taken up the edit
    mount.hang_up()
    eventually(witness.stored)
    assert ("its settings changed" in mount.fleet.log()[logged:], mount.epoch(mount.first)) == (False, epoch)


def test_a_target_that_comes_into_use_gets_its_pool_and_its_records(mount):
    mesos = mount.add_cluster()
    mesos.settings["targets"] = ["cmdb"]
    mount.hang_up()
    eventually(mesos.pods)
    mesos.settings["biz_id"] = 4
    mount.swap()
    mount.run("wait", "--cluster", mesos.id)
    assert [len(mount.fleet.cmdb.pods(mesos.id, business)) for business in (3, 4)] == [0, 1]


def test_sighup_ends_no_role_and_brings_rotated_secrets(mount):
    fleet = mount.fleet
    eventually(lambda: mount.status()["healthy"] and fleet.flower("/sync", auth=mount.login).status_code == 200)
    children = mount.children()
    mount.files |= {"token": "second-token", "login": "ops:second"}
    fleet.storage.fault = lambda request: (
        None if request.headers.get("authorization") == "Bearer second-token" else Response(b"", 401)
    )
    mount.hang_up()
    mount.syncs(mount.first)
    becomes(lambda: [fleet.flower("/sync", auth=("ops", word)).status_code for word in ("first", "second")], [401, 200])
    assert (mount.children(), "-token" in fleet.log()) == (children, False)


@pytest.mark.parametrize("name", ["bcs-sync.toml", "conf.d/broken.toml"])
def test_a_broken_file_is_named_once_while_the_last_good_settings_run(mount, name):
    mount.files[name] = (tomli_w.dumps(mount.main) if name == "bcs-sync.toml" else "") + "[[clusters]\n"
    mount.hang_up()
    refusal = f"the last good ones stay in use: {mount.folder / name}: Expected"
    eventually(lambda: refusal in "".join(mount.status()["problems"]))
    assert mount.first.id in [each["cluster"] for each in mount.status()["clusters"]]
    mount.run("alive")
    [watcher] = re.findall(
        r":(\d+)$", next(each["name"] for each in mount.status()["processes"] if each["role"] == "watcher")
    )
    os.kill(int(watcher), signal.SIGTERM)
    eventually(lambda: watcher not in mount.children())
    mount.syncs(mount.first)
    del mount.files[name]
    mount.hang_up()
    becomes(lambda: mount.status()["problems"], [])
    assert mount.fleet.log().count(refusal) == 1


def test_a_key_that_needs_a_restart_keeps_its_value_and_is_named(mount):
    before = mount.main
    mount.main = before | {"shards": 9, "storage": before["storage"] | {"urls": [mount.fleet.cmdb.url]}}
    mount.hang_up()
    eventually(lambda: "`storage.urls` has changed, but keeps its running value" in "".join(mount.status()["notes"]))
    mount.syncs(mount.first)
    status = mount.status()
    assert (status["problems"], [note.split()[0] for note in status["notes"] if "restart" in note]) == (
        [],
        ["`shards`", "`storage.urls`"],
    )
    assert mount.fleet.log().count("a restart is needed to take up shards, storage.urls") == 1
    mount.main = before
    mount.hang_up()
    eventually(lambda: "restart" not in "".join(mount.status()["notes"]))


def test_a_former_ledger_that_awaits_a_restart_is_not_called_spent(mount):
    before = mount.main
    mount.main = before | {"former_ledger": "lost"}
    mount.hang_up()
    notes = eventually(lambda: "`former_ledger` has changed" in (text := "".join(mount.status()["notes"])) and text)
    mount.main = before
    mount.hang_up()
    eventually(lambda: "restart" not in "".join(mount.status()["notes"]))
    assert "has no effect any more" not in notes


def test_a_task_for_a_cluster_that_a_worker_does_not_know_is_no_failure(mount):
    call = {"kwargs": {"cluster": "BCS-MESOS-99999", "target": "storage", "scheduled": True}}
    reply = eventually(
        lambda: mount.fleet.flower("/api/task/apply/bcs.reconcile", method="POST", auth=mount.login, json=call)
    )
    [outcome] = reply.json()["result"]
    assert (reply.json()["state"], list(outcome)) == ("SUCCESS", ["cluster", "target", "skipped", "findings"])
    assert outcome["findings"]["skipped"]["code"] == "unknown-cluster"
