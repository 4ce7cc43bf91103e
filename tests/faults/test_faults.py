"""Short faults on real processes, after each of which all must come right. `benchmarks/recovery.py` times them."""

from contextlib import closing

import pytest

from tests.faults.scenarios import SCENARIOS, SENTINEL
from tests.faults.servers import PASSWORD, SENTINEL_PASSWORD
from tests.faults.world import World

# Both targets fail through the same code.
SHORT_SET = [each for each in SCENARIOS if each.name not in ("cmdb answers 500", "cmdb hangs")]
SMALL = {"taskgroups": 100, "per_second": 15, "changes_per_fault": 20, "changes_to_confirm": 8}


@pytest.fixture(scope="class")
def world(tmp_path_factory):
    with closing(World(tmp_path_factory.mktemp("world"), **SMALL)) as world:
        yield world
        world.final_check()


class TestOneFleet:
    @pytest.mark.parametrize("scenario", SHORT_SET, ids=lambda each: each.name)
    def test_it_converges_and_deletes_no_live_record(self, world, scenario):
        scenario.run(world)
        assert world.checker.live_deletions == []

    def test_the_checker_notices_a_live_deletion_and_a_stale_record(self, world):
        name, version = world.churn.change_the_still_one()
        world.recover()
        world.fleet.storage.delete(world.mesos.id, "taskgroup", f"shop/{name}")
        assert world.checker.live_deletions.pop() == f"storage {name}"
        assert any(spell.name == name and not spell.ended for spell in world.checker.spells(float("inf")))
        world.fleet.run("reconcile")
        world.recover()
        assert world.checker.holds("storage", name) == version


def test_sentinel_fails_over_and_its_passwords_stay_hidden(tmp_path):
    with closing(World(tmp_path, sentinel=True, **SMALL)) as world:
        SENTINEL.run(world)
        shown = world.fleet.run("reconcile").stdout
        for question in ("stats", "conf", "report"):
            shown += world.fleet.run("-A", "workers", "inspect", question, program="celery").stdout
        world.final_check()
        assert "ledger" in shown
        for password in (PASSWORD.partition(";")[0], SENTINEL_PASSWORD):
            assert password not in shown + world.fleet.log()
