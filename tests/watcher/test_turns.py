"""A won election is good for as long as its ZooKeeper session is safe, and no longer."""

import secrets
import signal
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from bcs_sync.api import Setup
from bcs_sync.api.election import ElectionResult
from bcs_sync.fleet.resolving import resolve
from bcs_sync.ledger.publishing import Publisher
from bcs_sync.ledger.reading import LedgerView
from bcs_sync.net import zookeeper as sessions
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.handover import elections
from bcs_sync.systems.mesos.connection import TreeConnection
from tests.support.waiting import becomes, eventually

WON = ElectionResult()


def settings_for(zookeeper, **more):
    cluster = {"id": f"BCS-MESOS-{secrets.randbelow(10**9)}", "zookeeper": zookeeper}
    return Settings(clusters=[cluster], storage={"urls": ["http://127.0.0.1:9"]}, **more)


@pytest.fixture
def win(monkeypatch, zookeeper):
    """The test holds the rounds, so there are none while it only looks, as on a starved machine."""
    monkeypatch.setattr(elections, "_join_rounds", lambda *_: None)
    stood = []

    def win(server=zookeeper):
        # With a login of its own, it shares no session with an earlier test.
        settings = settings_for(server.address, zookeeper_auth=f"sync:{secrets.token_hex(4)}")
        setup = Setup(None, settings.clusters[0], (), resolve(settings).installation.site)
        stood.append(candidate := elections.for_storage(setup, "_c_test"))
        candidate.stand()
        becomes(lambda: candidate.take_part() and candidate.result(), WON)
        return candidate

    yield win
    for candidate in stood:
        candidate.close()
        candidate.take_part()


@contextmanager
def later(seconds):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(elections, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + seconds))
        yield


def test_a_result_outlasts_a_stall_within_the_session(win):
    candidate = win()
    with later(4):
        assert candidate.result() == WON


def test_a_result_ends_before_the_session_can(win):
    candidate = win()
    with later(8):
        assert candidate.result() != WON


def test_the_session_is_as_long_as_the_server_grants(win, monkeypatch):
    monkeypatch.setattr(sessions, "SESSION_SECONDS", 600)  # this server grants 20 s at most
    candidate = win()
    with later(11):
        assert candidate.result() == WON
    with later(16):
        assert candidate.result() != WON


def test_a_silent_server_renews_no_result_though_the_connection_stands(own_zookeeper, win):
    candidate = win(own_zookeeper)
    own_zookeeper._process.send_signal(signal.SIGSTOP)
    stopped_at = time.monotonic()
    eventually(lambda: time.monotonic() > stopped_at + 2)
    candidate.take_part()
    with later(stopped_at + 8 - time.monotonic()):
        assert candidate.result().standby_reason.code == "election-failed"


class TestTheLedgersTurn:
    @pytest.fixture
    def has_turn_after(self, redis):
        settings = settings_for("127.0.0.1:9", redis=redis.url)
        [cluster] = settings.clusters
        publisher = Publisher(settings.redis_servers, cluster, {"storage": ["service"]})
        publisher.lead()

        def heartbeat(seconds_left):
            publisher.heartbeat({"storage": ElectionResult(valid_until=time.monotonic() + seconds_left)})
            return lambda: LedgerView(settings.redis_servers, cluster.id).target("storage").has_turn

        return heartbeat

    def test_it_begins_with_a_valid_result(self, has_turn_after):
        assert has_turn_after(60)()

    def test_it_does_not_begin_with_a_result_that_lapsed_on_its_way(self, has_turn_after):
        assert not has_turn_after(-0.01)()

    def test_it_ends_with_its_result(self, has_turn_after):
        has_turn, lapsed_at = has_turn_after(0.2), time.monotonic() + 0.2
        eventually(lambda: time.monotonic() > lapsed_at + 0.01)
        assert not has_turn()


def test_a_source_waits_for_a_server_that_is_slow_to_greet_it(zookeeper, monkeypatch):
    monkeypatch.setattr(sessions, "_CONNECT_SECONDS_PER_HOST", 1)
    zookeeper._process.send_signal(signal.SIGSTOP)
    with closing(TreeConnection(sessions.Ensemble(zookeeper.address, None, None))) as connection:
        try:
            greets_at = time.monotonic() + 1.5
            eventually(lambda: not connection.receive(0.1) and time.monotonic() > greets_at)
        finally:
            zookeeper._process.send_signal(signal.SIGCONT)
        eventually(lambda: not connection.receive(0.1) and connection.is_ready)
