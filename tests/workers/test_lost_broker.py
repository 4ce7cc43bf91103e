"""A worker whose heartbeat event is the first to find that Redis has gone."""

import pytest

from tests.faults.proxy import Proxy
from tests.support.waiting import eventually


def await_a_sign_of_life(fleet):
    for file in fleet.folder.glob("life/*"):
        file.unlink()
    eventually(lambda: list(fleet.folder.glob("life/*")))


@pytest.fixture
def worker(fleet):
    link = Proxy(fleet.redis.port)
    fleet.settings |= {"redis": f"redis://{link.address}/0", "liveness_dir": "life"}
    fleet.add_cluster()
    worker = fleet.start("worker", "--target", "storage")
    for _ in range(2):  # the first comes before it takes tasks
        await_a_sign_of_life(fleet)
    with link.stalled():
        await_a_sign_of_life(fleet)  # which is given just before the event is sent
        link.stop()
    yield worker
    worker.kill()


def test_it_still_stops_on_sigterm(worker):
    worker.terminate()
    assert worker.wait(30) == 0


def test_it_still_shows_life(fleet, worker):
    await_a_sign_of_life(fleet)
    eventually(lambda: "does not answer; waiting" in fleet.log())
