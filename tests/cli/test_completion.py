"""Tab, in a real bash on a terminal."""

import os
import pty
import re
import select
import subprocess

import pytest

from bcs_sync.fleet.providers import Answer
from bcs_sync.fleet.roster import Roster, update_roster
from bcs_sync.settings.loading import load_settings
from tests.support.fleet import BIN, environment

# Ctrl-T prints the line as it stands, and empties it.
RC = r"""
PS1= HOME=$PWD
source <(bcs-sync completion bash)
bind -x '"\C-t": printf "<<%s>>\n" "$READLINE_LINE"; READLINE_LINE='
"""


@pytest.fixture(scope="module")
def typed(module_fleet):
    """Gives the line that some keys make."""
    fleet = module_fleet
    fleet.add_cluster(id="lab")
    fleet.settings["clusters"].append({"id": "prod", "source": "kubernetes"})
    fleet.settings["paas"] = {"url": "http://127.0.0.1:1", "environment": "prod"}
    fleet.run("--version")  # which writes the settings
    listed = Roster(answers={"paas": Answer({"BCS-K8S-40077": {"biz_id": 3}})})
    update_roster(load_settings(fleet.folder / "bcs-sync.toml", {}).redis_servers, listed)
    (fleet.folder / "other.toml").write_text('[[clusters]]\nid = "elsewhere"\nsource = "kubernetes"\n')
    (fleet.folder / "rc").write_text(RC)
    ours, theirs = pty.openpty()
    variables = environment(PATH=f"{BIN}:{os.environ['PATH']}", TERM="dumb", HISTFILE="", INPUTRC=os.devnull)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    bash = subprocess.Popen(
        ["bash", "--rcfile", "rc", "-i"], cwd=fleet.folder, env=variables, start_new_session=True, **streams
    )

    def press(keys):
        os.write(ours, f"{keys}\x14".encode())
        shown = ""
        while not (found := re.search("<<(.*)>>", shown)):
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 4096).decode()
        return found[1]

    yield press
    bash.kill()
    bash.wait()
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("keys", "line"),
    [
        ("reco\t--al\t", "reconcile --allow-deletes "),
        ("status --cluster l\t--target cm\t", "status --cluster lab --target cmdb "),
        ("status --cluster=lab,pr\t", "status --cluster=lab,prod "),
        ("trust bcs\t", "trust BCS-K8S-40077 "),
        ("get --json stateful\t", "get --json StatefulSet"),
        ("explain task\t", "explain taskgroup"),
        ("worker --target con\t", "worker --target control "),
        ("pause --reason l\t", "pause --reason l"),
        ("-c oth\tdiff --cluster \t", "-c other.toml diff --cluster elsewhere "),
        ("-c ~/other.toml diff --cluster \t", "-c ~/other.toml diff --cluster elsewhere "),
        ("-c absent.toml diff --cluster l\t", "-c absent.toml diff --cluster l"),
    ],
)
def test_tab_completes(typed, keys, line):
    assert typed(f"bcs-sync {keys}") == f"bcs-sync {line}"
