"""Every name that the release offered is still there, and takes what it took."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from bcs_sync.settings import Settings
from tests.support.fleet import environment

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "9174a28/surface.json").read_text())


@pytest.fixture(scope="module")
def today():
    return json.loads(subprocess.check_output([sys.executable, "-P", HERE / "surface.py"], env=environment()))


def leaves(value, path=""):
    if isinstance(value, dict) and value:
        return {leaf: each for name, part in value.items() for leaf, each in leaves(part, f"{path}.{name}").items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return leaves(dict(enumerate(value)), path)
    return {path: value}


def test_no_public_name_has_gone(today):
    assert RELEASED["names"].keys() - today["names"].keys() == set()


def test_functions_keep_their_parameters_and_any_new_one_is_optional(today):
    for name, before in RELEASED["names"].items():
        if before is not None:
            now = today["names"][name]
            assert now[: len(before)] == before, name
            assert all(is_optional for _, _, is_optional in now[len(before) :]), name


def test_no_command_or_flag_has_gone(today):
    gone = {command: set(flags) - set(today["flags"].get(command, ())) for command, flags in RELEASED["flags"].items()}
    assert not any(gone.values()), gone


def test_tasks_keep_their_names_and_keywords_in_order(today):
    released = RELEASED["tasks"]
    assert {name: today["tasks"].get(name, [])[: len(keywords)] for name, keywords in released.items()} == released


def test_every_setting_keeps_its_default(today):
    released, now = leaves(RELEASED["settings"]), leaves(today["settings"])
    assert {key: now.get(key, "gone") for key in released} == released


def test_every_setting_can_still_be_given():
    given = RELEASED["settings"] | {"redis": "rediss://127.0.0.1", "redis_sentinel": None}
    given |= {"flower": {"listen": "127.0.0.1:5555", "basic_auth": None}, "metrics": {"listen": "127.0.0.1:9108"}}
    assert [(cluster.id, target) for cluster, target in Settings(**given).select()] == [
        *(("BCS-MESOS-10001", "storage"), ("BCS-MESOS-10001", "dns"), ("BCS-K8S-40001", "storage"))
    ]
