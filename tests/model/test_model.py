"""The promises, under any order of events. MODEL_EXAMPLES, MODEL_STEPS and MODEL_SEED widen the search."""

import os
from importlib.resources import files

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from bcs_sync.settings import Settings
from tests.model.guarded import GuardedMachine
from tests.model.machine import Machine
from tests.model.operated import OperatedMachine
from tests.model.stage import Stage

pytestmark = pytest.mark.long

SAFEGUARDS = {
    "taking back a dead worker's keys": ("    take_back(target, shard)\n    local down", "    local down"),
    "the plan after a late write": ("want_plan_after(target, tonumber(late))", ""),
    "the plan of a new epoch": ("want_plan(target, now)\n        record_turn(target)", "record_turn(target)"),
    "fencing a deposed watcher": (
        "local function leading(operation)\n",
        "local function leading(operation)\n    do return operation end\n",
    ),
    "waiting for a first listing": ("state(target, 'seeded')", "(state(target, 'seeded') or 1)"),
}
# These need an operator to show. The search for the others is quicker without one.
OPERATED_SAFEGUARDS = {
    "dropping the objects of a former kind": ("redis.call('HDEL', at('objects'), unpack(args.keys))", ""),
    "waiting for a snapshot after a long stop": ("redis.call('HSET', at('meta'), 'awaits_snapshot', 1)", ""),
    "leaving alone what a snapshot could not read": ("redis.call('SADD', at('unconfirmed'), key)", ""),
    "heeding a pause within a batch": ("leased(function()\n    return why_not_write(target)", "leased(function()"),
}
GUARDED_SAFEGUARDS = {
    "giving holds back to an emptied ledger": ("        restore_holds(target, copy)\n", ""),
    "dropping what an emptied ledger took from another cluster": ("            start_over()\n", ""),
}
MACHINES = {Machine: SAFEGUARDS, OperatedMachine: OPERATED_SAFEGUARDS, GuardedMachine: GUARDED_SAFEGUARDS}
BROKEN_PROMISES = (
    "stays wrong|live record|older value|never comes to rest|rewrote|not the real ones|not synced|a pause"
    "|the brake|another cluster"
)


def search(redis, *, examples, machine=OperatedMachine, mutation=None, **options):
    fleet = Settings(
        redis=redis.url,
        shards=2,
        reconcile_interval=604_800,
        clusters=[{"id": "C", "zookeeper": "127.0.0.1"}],
        election={"enabled": False},
        guard=machine.guard,
    )
    limits = settings(
        max_examples=examples,
        stateful_step_count=int(os.getenv("MODEL_STEPS", "6")),
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        **options,
    )
    with Stage().set(mutation) as stage:
        run_state_machine_as_test(seed(os.getenv("MODEL_SEED", "1"))(lambda: machine(fleet, stage)), settings=limits)


@pytest.mark.timeout(0 if "MODEL_EXAMPLES" in os.environ else 180)
def test_the_promises_hold_in_any_order_of_events(redis):
    search(redis, examples=int(os.getenv("MODEL_EXAMPLES", "50")))


@pytest.mark.timeout(0 if "MODEL_EXAMPLES" in os.environ else 180)
def test_the_promises_hold_with_the_brake_on_and_a_stranger_at_the_address(redis):
    search(redis, examples=int(os.getenv("MODEL_EXAMPLES", "15")), machine=GuardedMachine)


@pytest.mark.parametrize("safeguard", [name for safeguards in MACHINES.values() for name in safeguards])
def test_the_model_catches_the_removal_of(redis, safeguard):
    scripts = "".join(each.read_text() for each in files("bcs_sync.ledger").iterdir() if each.name.endswith(".lua"))
    [(machine, mutation)] = [(machine, each[safeguard]) for machine, each in MACHINES.items() if safeguard in each]
    assert mutation[0] in scripts
    with pytest.raises(AssertionError, match=BROKEN_PROMISES):
        search(redis, examples=1000, machine=machine, mutation=mutation, phases=[Phase.generate])
