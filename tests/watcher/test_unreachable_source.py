"""How soon a source that cannot be read is tried again."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from bcs_sync.api import SourceLost
from tests.support.routes import reader_taking, shared_by
from tests.support.waiting import becomes, eventually
from watcher import reader as readers
from watcher.reader import ClusterReader, pause_after
from watcher.steps import StepPool


@pytest.mark.parametrize(("failing", "longest"), [(0, 0.25), (5, 2), (40, 10), (120, 30), (86_400, 30)])
def test_the_pause_grows_with_the_outage_and_has_jitter(failing, longest):
    pauses = {pause_after(failing) for _ in range(20)}
    assert 0.8 * longest <= min(pauses) < max(pauses) <= longest


@pytest.fixture
def outage(ledger, monkeypatch):
    """`start` runs a reader that has already failed for a long time."""
    tries, started = [], []

    def open_source(*_):
        tries.append(1)
        raise SourceLost("it cannot be reached")

    def start():
        election = ledger.settings.election.model_copy(update={"enabled": False})
        settings = ledger.settings.model_copy(update={"election": election})
        shared = shared_by(settings)
        started.append(reader := ClusterReader(shared, reader_taking(settings, {"secret"})))
        StepPool().start(reader.steps(), may_wait=True)
        becomes(lambda: len(tries), 1)
        return shared

    monkeypatch.setattr(readers, "open_source", open_source)
    monkeypatch.setattr(readers, "pause_after", lambda _: 3600)
    monkeypatch.setattr(readers, "_SHORT_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(readers, "_RELIEF_SECONDS", 0)
    yield SimpleNamespace(start=start, tries=tries)
    for reader in started:
        reader.is_stopping = True


def calls_of(monkeypatch, name):
    calls, method = [], getattr(readers.Publisher, name)
    monkeypatch.setattr(readers.Publisher, name, lambda *a, **k: calls.append(1) or method(*a, **k))
    return calls


def test_a_leader_waits_until_a_command_asks_for_a_snapshot(ledger, outage, monkeypatch):
    ledger.watcher.resign()
    reports = calls_of(monkeypatch, "lose_source")
    outage.start()
    eventually(lambda: len(reports) > 5)
    assert len(outage.tries) == 1
    ledger.view.request_snapshot()
    becomes(lambda: len(outage.tries), 2)


def test_new_settings_end_the_pause(ledger, outage):
    ledger.watcher.resign()
    shared = outage.start()
    eventually(lambda: ledger.view.source().error)
    shared.installation = replace(shared.installation)
    becomes(lambda: len(outage.tries), 2)


def test_a_standby_pauses_between_its_trials(ledger, outage, monkeypatch):
    ledger.watcher.lose_source("it cannot be reached")
    outage.start()
    looks = calls_of(monkeypatch, "lead")
    eventually(lambda: len(looks) > 3)
    assert len(outage.tries) == 1
