"""Short faults on real processes, after each of which all must come right. `benchmarks/recovery.py` times them."""

from contextlib import closing

import pytest

from tests.faults.scenarios import SCENARIOS
from tests.faults.world import SMALL, World

# Both targets fail through the same code.
SHORT_SET = [each for each in SCENARIOS if each.name not in ("cmdb answers 500", "cmdb hangs")]

pytestmark = pytest.mark.long


@pytest.fixture(scope="class")
def world(tmp_path_factory, beyond_redis):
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
        assert world.checker.live_deletions.pop() == ("storage", "taskgroup", name)
        assert any(spell.name == name and not spell.ended for spell in world.checker.spells(float("inf")))
        world.fleet.run("reconcile")
        world.recover()
        assert world.checker.holds("storage", name) == version
