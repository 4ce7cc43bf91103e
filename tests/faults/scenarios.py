"""Each scenario makes one fault, ends it, and returns the seconds that recovery took."""

import signal
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from bcs_sync.net.server import Response
from tests.faults.world import ROLES
from tests.support.targets import answer, storage_refusal
from tests.support.waiting import becomes, eventually

_SLOW_WRITE_SECONDS = 0.005
_BACKLOG_PER_CHANGE = 5
_MAX_COUNT = 10  # the guard's default


class Scenario(NamedTuple):
    name: str
    # The soak overlaps scenarios of different parts. None must run alone.
    part: str | None
    limit: float
    run: Callable


@contextmanager
def _answering(target, fault):
    target.fault = fault
    try:
        yield
    finally:
        target.fault = None


def _errors(world, name):
    return _answering(world.targets[name], lambda _: Response(b"", 500))


def _refusals(world, name):
    refusal = storage_refusal() if name == "storage" else answer(result=False, bk_error_code=1199000, bk_error_msg="no")
    return _answering(world.targets[name], lambda each: each.method != "GET" and "/find" not in each.path and refusal)


def _hanging(world, name):
    return world.links[name].stalled()


def _target_fails(fault, name, world):
    """Returns the other target's worst lag instead, should that be longer."""
    [other] = world.targets.keys() - {name}
    with fault(world, name):
        began = time.monotonic()
        world.let_changes_pass()
        eventually(lambda: world.links[name].address in world.fleet.problems(), 120)
        still, version = world.churn.change_the_still_one()
        eventually(lambda: world.checker.holds(other, still) == version, 120)
        lag = world.worst_lag(other, since=began)
    return max(world.recover(), lag)


def _busy_storage_worker(world, how):
    """Signals one of the two workers while both have writes in flight."""
    arrived, released = [], threading.Event()

    def hold(request):
        if request.method == "PUT":
            arrived.append(request)
            released.wait(30)

    role = world.random.choice(["storage 1", "storage 2"])
    with _answering(world.targets["storage"], hold):
        eventually(lambda: len(arrived) >= 6, 120)
        world.processes[role].send_signal(how)
        released.set()
    return role


def _signalled_leader(world, how):
    role = world.leading_watcher()
    world.processes[role].send_signal(how)
    return role


def _ended(victim, how, world):
    role = victim(world, how)
    seconds = world.recover()
    world.processes[role].wait(60)
    _start_and_await(world, role)
    return seconds


def _start_and_await(world, role):
    said = world.fleet.log().count("standing by")
    world.start(role)
    if role.startswith("watcher"):
        eventually(lambda: world.fleet.log().count("standing by") > said, 120)
    else:
        eventually(lambda: f"-{world.processes[role].pid}@" in world.fleet.status("--json"), 120)


def _frozen(victim, world):
    role = victim(world, signal.SIGSTOP)
    seconds = world.recover()
    world.processes[role].send_signal(signal.SIGCONT)
    return max(seconds, world.recover())


def _redis_is_flushed(world):
    world.redis.flush()
    return world.recover()


def _redis_restarts(world, *, from_dump=False):
    if from_dump:
        assert world.redis.ask(b"SAVE\r\n") == b"+OK\r\n"
        world.let_changes_pass()
    world.redis.stop()
    world.let_changes_pass()
    world.redis.start()
    (world.redis.folder / "dump.rdb").unlink(missing_ok=not from_dump)
    return world.recover()


def _redis_is_full(world):
    assert world.redis.ask(b"CONFIG SET maxmemory 1\r\n") == b"+OK\r\n"
    world.let_changes_pass()
    assert world.redis.ask(b"CONFIG SET maxmemory 0\r\n") == b"+OK\r\n"
    return world.recover()


def _redis_link(fault, world):
    with fault(world.links["redis"]):
        world.let_changes_pass()
        assert "does not answer" in world.fleet.problems()
    return world.recover()


def _sentinel_fails_over(world):
    old_master = world.redis.kill_the_master()
    seconds = world.recover()
    world.redis.rejoin(old_master)
    return seconds


def _the_ledgers_master_dies(world):
    old_master = world.ledger.kill_the_master_of(world.mesos.id)
    seconds = world.recover()
    old_master.start()
    return seconds


def _the_ledgers_slot_moves(world):
    """The worst half goes first: without the objects, every record would look surplus."""
    move = world.ledger.begin_moving(world.mesos.id)
    move.carry([key for key in move.keys_left() if key.endswith((b":objects", b":written"))])
    world.let_changes_pass()
    assert f"{world.mesos.id}: the ledger's Redis Cluster at {world.ledger.hosts} is moving" in world.fleet.problems()
    move.finish()
    return world.recover()


def _zookeeper_restarts(world):
    world.zookeeper.stop()
    world.zookeeper.start()
    return world.recover()


def _zookeeper_expires_us(world):
    client, election = world.mesos.client, f"/bcs/services/endpoints/mesosdatawatch/{world.mesos.id}"
    with ExitStack() as stack:
        for link in world.zookeeper_links:
            stack.enter_context(link.stalled())
        eventually(lambda: not client.get_children(election))
    return world.recover()


def _zookeeper_changes_leader(world):
    leader = world.zookeeper.leader()
    leader.stop()
    seconds = world.recover()
    leader.start()
    return seconds


def _the_tree_is_wiped(world):
    """The checker counts every deletion as a live one, and only as many as the limit allows are forgiven."""
    with world.churn.wiped() as taskgroups:

        def held():
            found = world.fleet.found("deletions-held", kind="taskgroup")
            return {each.target for each in found if each.values["count"] >= taskgroups - _MAX_COUNT}

        becomes(held, world.targets.keys(), 120)
        world.mesos.reconcile()
        lost = Counter((each.target, each.kind) for each in world.checker.live_deletions)
        assert max(lost.values(), default=0) <= _MAX_COUNT, lost
        world.checker.live_deletions.clear()
    seconds = world.recover()
    eventually(lambda: not world.fleet.found("deletions-held"))
    return seconds


def _all_is_scaled_to_zero(world):
    with world.churn.scaled_to_zero():
        began = time.monotonic()
        becomes(lambda: world.checker.spells(float("inf")), [], 120)
        seconds = time.monotonic() - began
    return max(seconds, world.recover())


def _links_are_slow(world):
    with ExitStack() as stack:
        for link in (*world.links.values(), *world.zookeeper_links):
            stack.enter_context(link.delayed(0.2))
        world.let_changes_pass()
    return world.recover()


def _shards_change(world):
    """One role after the other, as in a rolling restart."""
    settings = world.fleet.settings
    settings["shards"] = world.random.choice([each for each in (5, 8, 12) if each != settings.get("shards", 8)])
    for role in world.random.sample(list(ROLES), len(ROLES)):
        world.stop(role)
        world.start(role)
    return world.recover()


def _anything_starts_first(world):
    for role in ROLES:
        world.processes[role].kill()
    world.let_changes_pass()
    servers = [world.zookeeper, world.redis, *world.targets.values()]
    for server in servers:
        server.stop()
    starts = [server.start for server in servers] + [partial(world.start, role) for role in ROLES]
    for start in world.random.sample(starts, len(starts)):
        start()
    return world.recover()


def _a_write_lands_late(world):
    caught, released = [], threading.Event()

    def hold_the_first(request):
        if request.method == "PUT" and "/taskgroup/0.still." in request.path and not caught:
            caught.append(request)
            released.wait(300)

    with _answering(world.targets["storage"], hold_the_first):
        name, old = world.churn.change_the_still_one()
        eventually(lambda: caught, 120)
        _, new = world.churn.change_the_still_one()
        eventually(lambda: world.checker.holds("storage", name) == new, 120)
        landed = world.checker.counts["older over newer"]
        released.set()
        eventually(lambda: world.checker.counts["older over newer"] > landed)
    assert old < new
    return world.recover()


def _a_neighbour_has_a_backlog(world):
    """Returns the quiet cluster's worst lag."""
    one_at_a_time, count = threading.Lock(), _BACKLOG_PER_CHANGE * world.changes_per_fault
    written, mark = set(), str(world.random.random())

    def slowly(request):
        if request.method != "GET":
            with one_at_a_time:
                time.sleep(_SLOW_WRITE_SECONDS)
            if "/secret/" in request.path:
                written.add(request.path)

    with _answering(world.targets["storage"], slowly):
        began = time.monotonic()
        names = ({"namespace": "bulk", "name": str(number), "labels": {"mark": mark}} for number in range(count))
        world.neighbour.save_all({f"secret/bulk/{each['name']}": {"metadata": each} for each in names})
        eventually(lambda: len(written) == count, 300)
        lag = world.worst_lag("storage", since=began)
    world.recover()
    return lag


_FAILURES = {"answers 500": _errors, "refuses with HTTP 200": _refusals, "hangs": _hanging}
SENTINEL = Scenario("Sentinel fails over", "redis", 20, _sentinel_fails_over)
ON_REDIS_CLUSTER = [
    Scenario("Redis Cluster is resharded", "redis", 30, _the_ledgers_slot_moves),
    Scenario("Redis Cluster loses a master", "redis", 30, _the_ledgers_master_dies),
]
SCENARIOS = [
    *(
        Scenario(f"{name} {what}", "target", 10, partial(_target_fails, fault, name))
        for name in ("storage", "cmdb")
        for what, fault in _FAILURES.items()
    ),
    Scenario("a worker is killed", "target", 15, partial(_ended, _busy_storage_worker, signal.SIGKILL)),
    Scenario("a worker is frozen and thawed", "target", 15, partial(_frozen, _busy_storage_worker)),
    Scenario("a worker leaves", "target", 20, partial(_ended, _busy_storage_worker, signal.SIGTERM)),
    Scenario("the watcher is killed", "watcher", 15, partial(_ended, _signalled_leader, signal.SIGKILL)),
    Scenario("the watcher is frozen and thawed", "watcher", 15, partial(_frozen, _signalled_leader)),
    Scenario("the watcher gets SIGTERM", "watcher", 2, partial(_ended, _signalled_leader, signal.SIGTERM)),
    Scenario("Redis is flushed", "redis", 20, _redis_is_flushed),
    Scenario("Redis restarts", "redis", 20, _redis_restarts),
    Scenario("Redis is restored from an old dump", "redis", 20, partial(_redis_restarts, from_dump=True)),
    Scenario("Redis stalls", "redis", 20, partial(_redis_link, lambda link: link.stalled())),
    Scenario("Redis is cut off", "redis", 20, partial(_redis_link, lambda link: link.cut())),
    Scenario("Redis is out of memory", "redis", 20, _redis_is_full),
    Scenario("ZooKeeper restarts", "zookeeper", 15, _zookeeper_restarts),
    Scenario("ZooKeeper expires our connection", "zookeeper", 15, _zookeeper_expires_us),
    Scenario("ZooKeeper changes leader", "zookeeper", 15, _zookeeper_changes_leader),
    Scenario("the tree is wiped, and restored", None, 15, _the_tree_is_wiped),
    Scenario("all is scaled to zero", None, 15, _all_is_scaled_to_zero),
    Scenario("every link is slow", None, 10, _links_are_slow),
    Scenario("all start in a random order", None, 15, _anything_starts_first),
    Scenario("a timed-out write lands late", "target", 45, _a_write_lands_late),
    Scenario("another cluster has a backlog", None, 3, _a_neighbour_has_a_backlog),
    # Last, so that the others are measured with the default.
    Scenario("shards change", None, 20, _shards_change),
]
