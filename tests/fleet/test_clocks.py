"""A fleet whose machines disagree on the time. Only Redis and the test have the right one."""

import json
import os
import time
from datetime import datetime

import pytest

from tests.support import ROOT
from tests.support.waiting import becomes, eventually

LOGIN = ("ops", "secret")
DAY = 86_400


def clock(ahead):
    path = os.pathsep.join(map(str, (ROOT / "tests/support/skewed", ROOT)))
    return {"forks": False, "PYTHONPATH": path, "CLOCK_AHEAD": str(ahead)}


@pytest.fixture(scope="module")
def fleet(module_fleet):
    fleet = module_fleet
    fleet.settings |= {"cmdb": None, "shards": 1}
    fleet.settings["flower"]["basic_auth"] = ":".join(LOGIN)
    mesos = fleet.add_cluster()
    mesos.launch("shop", "gone", 1)
    fleet.began = time.time()
    fleet.start("worker", "--target", "control", **clock(40 * DAY))  # further than the history is kept
    fleet.start("worker", "--target", "storage")
    fleet.start("flower", **clock(-DAY))
    fleet.start("watch")
    fleet.settle()
    eventually(lambda: fleet.flower("/healthcheck").ok)
    return fleet


def send(fleet, **options):
    return fleet.flower("/api/task/async-apply/bcs.retry", method="POST", auth=LOGIN, json=options).json()["task-id"]


def state(fleet, task):
    return fleet.flower(f"/api/task/result/{task}", auth=LOGIN).json()["state"]


def test_a_command_is_served_and_audited_at_the_right_time(fleet):
    fleet.run("reconcile", **clock(-90))
    [entry] = json.loads(fleet.run("audit", "--action", "reconcile", "--json").stdout)
    assert fleet.began < datetime.fromisoformat(entry["time"]).timestamp() < time.time()


def test_a_task_that_expires_later_runs_and_flower_shows_when(fleet):
    task = send(fleet, expires=60)
    becomes(lambda: state(fleet, task), "SUCCESS")
    answer = eventually(lambda: fleet.flower(f"/api/task/info/{task}", auth=LOGIN))
    assert fleet.began < answer.json()["received"] < time.time()


def test_a_task_waits_for_its_countdown_and_may_expire_meanwhile(fleet):
    late, expired = send(fleet, countdown=600), send(fleet, countdown=1, expires=0.5)
    becomes(lambda: state(fleet, expired), "REVOKED")
    assert state(fleet, late) == "PENDING"


def test_an_age_counts_from_the_fleets_time_and_the_history_is_current(fleet):
    eventually(lambda: fleet.run("history", "taskgroup", expect=None).returncode == 0)
    fleet.run("resume")
    assert len(json.loads(fleet.run("history", "taskgroup", "--json", **clock(DAY)).stdout)) == 1
    assert json.loads(fleet.run("audit", "--action", "resume", "--since", "1h", "--json", **clock(DAY)).stdout)


def test_the_console_finds_what_runs_now(fleet):
    eventually(lambda: fleet.flower("/sync/api/search?q=gon", auth=LOGIN).json()["matches"])
    assert fleet.flower("/sync/api/search?q=gon&at=now", auth=LOGIN).json()["matches"]
