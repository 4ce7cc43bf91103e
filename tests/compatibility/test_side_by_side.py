"""During an upgrade, roles of the release run beside today's."""

import json
import zipfile
from contextlib import closing

import pytest

from tests.compatibility.test_stores import RELEASED
from tests.support.fleet import Fleet
from tests.support.servers import Redis
from tests.support.waiting import becomes, eventually


@pytest.fixture(scope="module", params=["watch", "worker"], ids=["old watcher", "old worker"])
def mesos(request, tmp_path_factory, zookeeper):
    folder = tmp_path_factory.mktemp("mixed")
    [wheel] = RELEASED.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(folder / "released")
    redis = Redis(folder / "redis").start()
    with closing(Fleet(folder, zookeeper, redis, first_number=37001 + request.param_index)) as fleet:
        mesos = fleet.add_cluster()
        mesos.launch("shop", "web", 3)
        fleet.start("-m", "console", request.param, program="python", PYTHONPATH=str(folder / "released"))
        for role in {"watch", "worker", "beat"} - {request.param}:
            fleet.start(role)
        fleet.settle()
        yield mesos
    redis.stop()


def test_what_there_is_reaches_the_targets(mesos):
    assert len(mesos.stored()) == len(mesos.pods()) == 3


def test_the_roles_agree_on_the_settings(mesos):
    eventually(lambda: mesos.fleet.problems() == "")
    assert json.loads(mesos.run("status", "--json").stdout)["notes"] == []


def test_a_change_and_a_deletion_reach_storage(mesos):
    mesos.save("secret/shop/a", {"metadata": {"namespace": "shop", "name": "a"}})
    eventually(lambda: mesos.stored("secret"))
    mesos.delete("secret/shop/a")
    becomes(lambda: mesos.stored("secret"), {})


def test_a_reconciliation_repairs_a_record(mesos):
    stored = mesos.stored()
    mesos.fleet.storage.delete(mesos.id, "taskgroup", min(stored))
    mesos.reconcile()
    assert mesos.stored().keys() == stored.keys()


def test_a_mass_deletion_is_held(mesos):
    for number in range(40):
        mesos.fleet.storage.put(mesos.id, "configmap", f"shop/surplus-{number}", {})
    mesos.run("reconcile", expect=None)
    assert "held" in mesos.problems()
    assert len(mesos.stored("configmap")) == 40


def test_the_release_refuses_a_ledger_that_has_moved(mesos):
    """Last, since it ends the fleet."""
    fleet = mesos.fleet
    fleet.stop()
    fleet.settings["ledger"] = fleet.redis.url.replace("/0", "/1")
    fleet.start_roles()
    fleet.settle()
    fleet.stop()
    fleet.settings["ledger"] = None
    fleet.start("-m", "console", "watch", program="python", PYTHONPATH=str(fleet.folder / "released"))
    eventually(lambda: f"the ledger of {mesos.id} has format moved" in fleet.log())
