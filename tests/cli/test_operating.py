"""The three questions of the person on call: is it working, why is this stale, and how do I put it right?"""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from bcs_sync.demo import samples
from tests.support import ROOT
from tests.support.fleet import BIN, environment
from tests.support.targets import storage_refusal
from tests.support.waiting import becomes, eventually

LOGIN = ("ops", "flower-marker")
SERVICE = samples.companions("shop", "web")["service"]


def with_service(mesos):
    mesos.save("service/shop/web", SERVICE)
    becomes(lambda: list(mesos.stored("service")), ["shop/web"])
    return mesos.stored("service")["shop/web"]


def refuse_writes(mesos):
    mesos.fleet.storage.fault = lambda each: each.method == "PUT" and mesos.id in each.path and storage_refusal()


def test_drift_is_shown_by_field_explained_and_rewritten(mesos):
    right = with_service(mesos)
    assert "storage: in sync" in mesos.run("explain", "Service/shop/web/").stdout
    mesos.fleet.storage.put(mesos.id, "service", "shop/web", right | {"kind": "other", "extra": [1]})
    assert '    kind: "other" -> "service"\n' in mesos.run("diff", expect=1).stdout
    [row] = json.loads(mesos.run("diff", "--json", expect=1).stdout)
    assert row["fields"] == [{"path": "extra", "target": [1]}, {"path": "kind", "target": "other", "source": "service"}]
    story = mesos.run("explain", "service/shop/web", expect=1).stdout
    assert "something else changed the record" in story
    assert re.search(r"written +this version .* ago\n +holds +another version", story)
    advice = re.search(r"`bcs-sync (resync .*)`", story)[1]
    assert "1 done" in mesos.fleet.run(*advice.split()).stdout
    assert mesos.stored("service") == {"shop/web": right}


def test_a_refusal_is_named_listed_retried_and_forgotten(mesos):
    becomes(mesos.problems, "")
    refuse_writes(mesos)
    mesos.save("service/shop/web", SERVICE)
    eventually(lambda: f"{mesos.id} storage: service/shop/web failed" in mesos.problems())
    assert mesos.fleet.metrics("/healthz").status_code == 503
    assert mesos.fleet.metrics("/livez").status_code == 200
    [row] = json.loads(mesos.run("failed", "--json", expect=1).stdout)
    assert (row["key"], "refused with code" in row["error"]) == ("service/shop/web", True)
    assert "refused with code" in mesos.run("explain", "service/shop/web", expect=1).stdout
    assert "1 of 1 failed" in mesos.run("retry", expect=1).stderr
    mesos.fleet.storage.fault = None
    becomes(mesos.problems, "")
    assert mesos.run("failed").stdout == "Nothing has failed.\n"


def test_changes_wait_through_a_pause(mesos):
    with_service(mesos)
    assert mesos.run("pause", "--target", "storage").stdout == f"{mesos.id} storage: paused\n"
    mesos.delete("service/shop/web")
    mesos.launch("shop", "web", 2)
    becomes(lambda: len(mesos.pods()), 2)
    assert "waits, since storage is paused" in mesos.run("explain", "service/shop/web", expect=1).stdout
    assert re.search(r"storage +1 +4 .* paused\n", mesos.run("status", expect=None).stdout)
    assert len(mesos.fleet.storage.writes(mesos.id)) == 1
    mesos.run("resume")
    becomes(lambda: (len(mesos.stored()), mesos.stored("service")), (2, {}))


def test_pause_warns_of_upstreams_clean_up(mesos, registry):
    registry.register(f"mesosdatawatch/{mesos.id}")
    eventually(lambda: "bcs-mesos-watch is registered" in mesos.run("status", expect=None).stdout)
    assert "deletes every record that is not rewritten" in mesos.run("pause").stderr
    mesos.run("resume")


def test_get_and_events_list_what_the_ledger_holds(mesos):
    with_service(mesos)
    command = [BIN / "bcs-sync", "events", "--follow", "--json", "--cluster", mesos.id]
    with subprocess.Popen(command, cwd=mesos.fleet.folder, env=environment(), stdout=subprocess.PIPE) as follower:
        try:
            assert json.loads(follower.stdout.readline())["action"] == "create"
            assert re.search(r"service +1\n", mesos.run("get").stdout)
            assert "service/shop/web" in mesos.run("get", "service/shop").stdout
            assert json.loads(mesos.run("get", "service/shop/web").stdout)["spec"]["selector"] == {"app": "web"}
            mesos.delete("service/shop/web")
            assert json.loads(follower.stdout.readline()).items() >= {"action": "delete", "name": "web"}.items()
        finally:
            follower.terminate()


def test_a_slip_gets_the_nearest_name(mesos):
    with_service(mesos)
    for command in ("explain", "resync", "get"):
        assert "did you mean service?" in mesos.run(command, "servce/shop/web", expect=2).stderr
        assert "did you mean service/shop/web?" in mesos.run(command, "service/shop/wbe", expect=2).stderr
    assert "did you mean BCS-MESOS-3" in mesos.fleet.run("pause", "--cluster", "BCS-MESOS-3001", expect=2).stderr


def by_celery(fleet, task, arguments):
    fleet.run("-A", "workers", "call", f"bcs.{task}", "--kwargs", json.dumps(arguments), program="celery")


def by_flower(fleet, task, arguments):
    path = f"/api/task/async-apply/bcs.{task}"
    assert fleet.flower(path, method="POST", json={"kwargs": arguments}).status_code == 401
    task_id = fleet.flower(path, method="POST", json={"kwargs": arguments}, auth=LOGIN).json()["task-id"]
    eventually(lambda: "'summary': " in fleet.flower(f"/api/task/info/{task_id}", auth=LOGIN).text)


def by_python(fleet, task, arguments):
    program = f"from workers.tasks import {task}; print({task}.delay(**{arguments}).get(timeout=60)[0]['summary'])"
    assert fleet.run("-c", program, program=Path(sys.executable).name).stdout.strip()


@pytest.mark.parametrize("call", [by_celery, by_flower, by_python])
def test_triggers_work_alike_from_anywhere(mesos, call):
    right, pair = with_service(mesos), {"cluster": mesos.id, "target": "storage"}
    for task, arguments in (("reconcile", pair), ("resync", pair | {"kind": "service"})):
        mesos.fleet.storage.put(mesos.id, "service", "shop/web", {})
        call(mesos.fleet, task, arguments)
        becomes(lambda: mesos.stored("service"), {"shop/web": right})
    for task, value in (("pause", 1), ("resume", 0)):
        call(mesos.fleet, task, pair)
        line = f'bcs_sync_paused{{cluster="{mesos.id}",target="storage"}} {value}'
        eventually(lambda line=line: line in mesos.fleet.metrics().text)


def test_a_trigger_names_a_wrong_argument(shared_fleet):
    for arguments, words in (({"clustre": "x"}, "did you mean cluster?"), ({"kind": ["x"]}, "kind: ")):
        answer = shared_fleet.flower("/api/task/apply/bcs.retry", method="POST", json={"kwargs": arguments}, auth=LOGIN)
        assert words in answer.json()["result"]


def test_metrics_follow_the_naming_rules_and_cover_the_dashboard_and_alerts(mesos):
    with_service(mesos)
    written = f'bcs_sync_writes_total{{cluster="{mesos.id}",outcome="written",target="storage"}} 1.0'
    eventually(lambda: written in mesos.fleet.metrics().text)
    ours = "".join(line for line in mesos.fleet.metrics().text.splitlines(keepends=True) if "bkbcs_" not in line)
    linted = subprocess.run(["promtool", "check", "metrics"], input=ours, text=True, capture_output=True)
    assert linted.returncode == 0, linted.stderr
    served = set(re.findall(r"# TYPE (bcs_sync_\w+)", ours))
    root = ROOT
    assert json.loads((root / "deploy/dashboard.json").read_text())["panels"]
    for file in ("deploy/dashboard.json", "deploy/alerts.yml"):
        assert set() < set(re.findall(r"bcs_sync_\w+", (root / file).read_text())) <= served
    assert set(re.findall(r"bcs_sync_\w+", (root / "docs/metrics.md").read_text())) == served
