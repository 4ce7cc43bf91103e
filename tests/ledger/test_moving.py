"""A ledger follows the setting `ledger` from server to server, and is never in use on two."""

from unittest.mock import patch

import pytest
from redis import ConnectionError as RedisConnectionError

from bcs_sync.api.autoscaler import ScalingMemory
from bcs_sync.errors import SyncError
from bcs_sync.history.queue import HistoryQueue
from bcs_sync.ledger import moving, redis_client
from bcs_sync.ledger.base import Fenced
from bcs_sync.ledger.deciding import Controls
from bcs_sync.ledger.log import LogLedger
from bcs_sync.ledger.moving import Elsewhere, LedgerMove
from bcs_sync.ledger.publishing import Publisher
from bcs_sync.ledger.reading import LedgerView
from bcs_sync.ledger.scaling import ScalingLedger
from bcs_sync.ledger.syncing import ShardLedger
from bcs_sync.settings.whole import Settings
from tests.support.ledger import A, B


class Roles:
    """With settings of their own. To the ledger, another database is as good as another server."""

    def __init__(self, ledger, /, **databases):
        url = ledger.settings.redis.get_secret_value()
        urls = {key: url[:-1] + str(each) if isinstance(each, int) else each for key, each in databases.items()}
        self.settings = Settings(redis=url, shards=1, clusters=ledger.settings.clusters, **urls)
        self.watcher = Publisher(
            self.settings.redis_servers, self.settings.clusters[0], {"storage": {"secret"}}, takes_log=["storage"]
        )
        self.view, self.controls = (
            LedgerView(self.settings.redis_servers, "C"),
            Controls(self.settings.redis_servers, "C", "storage"),
        )

    def decisions(self):
        return self.view.target("storage").paused_at is not None, set(self.view.holds("storage"))


DECISIONS = True, {B}


EVENT, SENT_EVENT, BATCH = "Event/n/waits@1", "Event/n/sent@1", bytes(range(256))
QUEUES = {EVENT: b"\xff"}, [BATCH], 7


def queues(roles):
    servers, prefix = roles.settings.redis_servers, "bcs:{C}:storage"
    waiting = roles.view._redis.zrange(f"{prefix}:log", 0, -1)
    events = {key.decode(): roles.view._redis.hget(f"{prefix}:log-entries", key) for key in waiting}
    batches = [each[-1] for each in HistoryQueue(servers, "C").peek(10_000).batches]
    return events, batches, ScalingLedger(servers, "C").state().memories["shop/web"].scaled_at


def fill_queues(ledger):
    servers = ledger.settings.redis_servers
    log = LogLedger(servers, "C", "storage")
    log.append([(EVENT, b"\xff"), (SENT_EVENT, b"1")], has_caught_up=True)
    log.acquire()
    log.settle([SENT_EVENT], {}, {})
    assert HistoryQueue(servers, "C").append(BATCH, epoch=ledger.watcher.epoch, run="r", number=0)
    scaling = ScalingLedger(servers, "C")
    assert scaling.acquire(min_age=0)
    scaling.remember("shop/web", ScalingMemory(scaled_at=7))
    scaling.release("")


@pytest.fixture
def stopped(ledger):
    """A fleet with a pause and a held deletion, and with something in each queue."""
    fill_queues(ledger)
    ledger.watcher.publish([(A, b"1"), (B, b"2")])
    ledger.planner().record_listing({B: "digest"})
    ledger.watcher.hold({B: "it shrank"})
    Controls(ledger.settings.redis_servers, "C", "storage").pause()
    ledger.watcher.resign()
    return ledger


@pytest.fixture
def moved(stopped):
    roles = Roles(stopped, ledger=1)
    assert roles.watcher.lead()
    return roles


def test_decisions_move_along_and_only_a_pointer_stays(stopped, moved):
    assert moved.decisions() == DECISIONS
    assert stopped.redis.keys() == [b"bcs:{C}:meta"]


def test_it_starts_without_objects_and_writes_nothing_before_a_listing(moved):
    assert moved.view.source().objects == 0
    with pytest.raises(Fenced, match="first listing"):
        ShardLedger(moved.settings.redis_servers, "C", "storage", 0).acquire()


def test_the_queues_and_the_autoscalers_memory_move_along(moved):
    assert queues(moved) == QUEUES


def test_an_event_that_was_sent_before_the_move_is_not_sent_again(moved):
    LogLedger(moved.settings.redis_servers, "C", "storage").append([(SENT_EVENT, b"1")], has_caught_up=True)
    assert queues(moved) == QUEUES


@pytest.mark.parametrize("onwards", [{}, {"ledger": 2}], ids=["back", "to a third"])
def test_it_moves_again_once_the_former_ledger_is_named(stopped, moved, onwards):
    moved.watcher.resign()
    with pytest.raises(Elsewhere, match=r"has moved to redis://[\d.:]+/1; .*`former_ledger`"):
        Roles(stopped, **onwards).watcher.lead()
    with pytest.raises(Elsewhere, match="correct `former_ledger`"):
        Roles(stopped, former_ledger=3, **onwards).watcher.lead()
    roles = Roles(stopped, former_ledger=1, **onwards)
    assert roles.watcher.lead()
    assert roles.decisions() == DECISIONS
    with pytest.raises(Elsewhere):
        moved.watcher.lead()


def test_it_stays_while_a_watcher_leads_it(ledger):
    roles = Roles(ledger, ledger=1)
    for operation in (roles.watcher.lead, roles.view.source, roles.controls.pause):
        with pytest.raises(Elsewhere, match="once every watcher has been restarted"):
            operation()
    ledger.watcher.heartbeat()


def test_roles_with_the_old_settings_can_do_nothing(ledger):
    worker = ledger.sending(A)
    ledger.watcher.resign()
    assert Roles(ledger, ledger=1).watcher.lead()
    for operation in (worker.renew, ledger.worker, ledger.watcher.lead, ledger.view.source):
        with pytest.raises(Elsewhere, match="has moved to"):
            operation()


def test_looking_moves_nothing(ledger):
    ledger.redis.flushall()
    assert Roles(ledger, ledger=1).view.source().objects == 0
    assert ledger.watcher.lead()


def test_a_pause_from_before_the_first_start_stays(ledger):
    ledger.redis.flushall()
    roles = Roles(ledger, ledger=1)
    roles.controls.pause()
    assert roles.watcher.lead()
    assert roles.view.target("storage").paused_at


@pytest.mark.parametrize("step", ["seal", "hand_over", "arrive", "point", "drop"])
@pytest.mark.parametrize("then", [{"ledger": 1}, {"former_ledger": 1}], ids=["made again", "taken back"])
def test_a_move_that_breaks_off_loses_nothing(stopped, step, then):
    call = moving._Place.call

    def breaking(place, operation, *values, **arguments):
        reply = call(place, operation, *values, **arguments)
        if operation == step:
            raise RedisConnectionError
        return reply

    with patch.object(moving._Place, "call", breaking), pytest.raises(RedisConnectionError):
        Roles(stopped, ledger=1).watcher.lead()
    roles = Roles(stopped, **then)
    assert roles.watcher.lead()
    assert roles.decisions() == DECISIONS
    assert queues(roles) == QUEUES


def test_two_names_of_one_database_are_refused(stopped, redis):
    with pytest.raises(Elsewhere, match="two names of one database"):
        Roles(stopped, ledger=f"redis://localhost:{redis.port}").watcher.lead()
    assert Roles(stopped).decisions() == DECISIONS


def test_another_name_for_the_ledger_needs_no_move(stopped, moved, redis):
    assert Roles(stopped, ledger=f"redis://localhost:{redis.port}/1").decisions() == DECISIONS


def test_an_emptied_ledger_is_taken_up_again_with_its_pause(moved):
    moved.view._redis.flushdb()
    with pytest.raises(SyncError, match="its lease is gone"):
        moved.watcher.heartbeat()
    assert moved.watcher.lead()
    assert moved.view.target("storage").paused_at


def test_a_watcher_that_took_an_emptied_broker_for_the_ledger_is_stopped(stopped, moved):
    stopped.redis.flushdb()
    assert stopped.watcher.lead()
    moved.watcher.heartbeat()
    with pytest.raises(Elsewhere, match="has moved to"):
        stopped.watcher.heartbeat()
    assert moved.decisions() == DECISIONS


def test_it_moves_out_again_after_the_broker_was_emptied(stopped, moved):
    moved.watcher.resign()
    assert Roles(stopped, former_ledger=1).watcher.lead()
    stopped.redis.flushdb()
    assert moved.watcher.lead()


def test_a_ledger_is_given_up_only_when_unled_and_is_then_never_used_again(stopped, moved):
    roles = Roles(stopped, former_ledger="Lost")
    with pytest.raises(Elsewhere, match="is still at"):
        roles.watcher.lead()
    stopped.redis.hset("bcs:{C}:meta", "led_at", 0)
    assert roles.watcher.lead()
    for operation in (moved.watcher.heartbeat, moved.controls.resume):
        with pytest.raises(Elsewhere):
            operation()


def test_a_departed_clusters_pause_moves_as_its_ledger_is_freed(stopped):
    roles = Roles(stopped, ledger=1)
    assert LedgerMove(roles.settings.redis_servers, "C").free(unwatched_for=0)
    assert roles.view._redis.keys() == [b"bcs:{C}:storage:state"]
    assert redis_client.connect(roles.settings.redis_servers).keys() == [b"bcs:{C}:meta"]


def test_a_freed_ledger_leaves_no_key_on_either_server(stopped, moved):
    moved.controls.resume()
    moved.watcher.resign()
    assert LedgerMove(moved.settings.redis_servers, "C").free(unwatched_for=0)
    assert moved.view._redis.keys() == stopped.redis.keys() == []


def test_a_listing_counts_for_nothing_once_a_part_of_the_keys_is_lost(ledger):
    ledger.redis.delete("bcs:{C}:meta", "bcs:{C}:watcher")
    assert ledger.new_watcher().lead()
    assert not ledger.planner().has_listing
