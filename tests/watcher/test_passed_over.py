"""What the watcher does when the account loses a right between two snapshots."""

from queue import SimpleQueue
from types import SimpleNamespace

from bcs_sync.api import Coverage, Delivery
from tests.support.routes import reader_spec, shared_by
from watcher.elections import Elections
from watcher.following import Following
from watcher.heartbeat import Heartbeats

NORTH, SOUTH = "secret/north/a", "secret/south/a"


def test_what_is_passed_over_from_now_on_stays_but_is_no_longer_confirmed(ledger):
    settings, publisher, deliveries = ledger.settings, ledger.watcher, SimpleQueue()
    settings = settings.model_copy(update={"election": settings.election.model_copy(update={"enabled": False})})
    cluster, shared = settings.clusters[0], shared_by(settings)
    heartbeats = Heartbeats(cluster.id, shared, publisher, Elections(reader_spec(settings), on_change=bool))
    following = Following(reader_spec(settings), shared, publisher, heartbeats, bool)
    source = SimpleNamespace(begin_snapshot=lambda *_: None, poll=lambda _: deliveries.get())
    deliveries.put(Delivery([(NORTH, b"1"), (SOUTH, b"1")], Coverage()))
    deliveries.put(Delivery([], Coverage(passed_over={"secret/south": "forbidden"})))
    following.step(source)
    following.step(source)
    assert (publisher.known(), publisher.unconfirmed(), publisher.missing()) == ({NORTH, SOUTH}, {SOUTH}, set())
