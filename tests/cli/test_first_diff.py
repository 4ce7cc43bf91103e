"""From a kubeconfig to a first `diff`, with a real API server."""

import json
import subprocess
from contextlib import closing

from bcs_sync.demo.kubernetes import put_records
from bcs_sync.local.store.routes import Store
from tests.support.fleet import BIN, environment
from tests.support.kubernetes import resource


def run(folder, *arguments, expect):
    command = [BIN / "bcs-sync", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment(), capture_output=True, text=True, timeout=60)
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def actions(done):
    return {(each["action"], each["kind"], each["name"]) for each in json.loads(done.stdout)}


def test_two_commands_lead_to_a_diff_and_leave_only_the_settings(api, tmp_path):
    (work := tmp_path / "work").mkdir()
    api.kubeconfig(tmp_path / "config")  # it names its authority by a relative path
    assert "`bcs-sync diff`" in run(work, "init", "--kubeconfig", "../config", expect=0).stdout
    done = run(work, "diff", "--json", expect=1)
    assert ("create", "Node", "node-a") in actions(done)
    assert "embedded store" in done.stderr
    assert [each.name for each in work.iterdir()] == ["bcs-sync.toml"]


def test_diff_compares_with_what_a_stopped_fleet_left_in_the_embedded_store(api, tmp_path):
    run(tmp_path, "init", "--kubeconfig", api.kubeconfig(tmp_path / "config"), expect=0)
    (tmp_path / ".bcs-sync").mkdir(mode=0o700)
    with closing(Store(tmp_path / ".bcs-sync" / "store.sqlite")) as store:
        put_records(store, "test", [resource("v1", "Node", "", "retired")])
    assert ("delete", "Node", "retired") in actions(run(tmp_path, "diff", "--json", expect=1))
