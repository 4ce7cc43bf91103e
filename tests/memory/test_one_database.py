"""A fleet has one database. Recorders on a real Redis, each with the file of its own host."""

import pytest

from bcs_sync.database import recorder_state
from bcs_sync.fleet.resolving import resolve
from bcs_sync.ledger import redis_client
from bcs_sync.report import recording
from bcs_sync.report.observe import observe
from bcs_sync.report.scope import Scope
from bcs_sync.settings.whole import Settings
from tests.support.waiting import eventually
from workers.recorder import Recorder


class Hosts:
    def __init__(self, redis, folder):
        self.redis, self.folder = redis, folder
        self.client = redis_client.connect(self.fleet("first").redis_servers)

    def fleet(self, host, **history):
        return resolve(Settings(redis=self.redis.url, state_dir=self.folder / host, history=history))

    def recorder(self, host, **history):
        return Recorder(self.fleet(host, **history).installation)

    def place(self):
        return recorder_state.load(self.client).place.partition(" on ")[0]

    def problems(self):
        return [each.code for each in recording.problems(observe(Scope(self.fleet("first"))))]


@pytest.fixture
def hosts(redis, tmp_path):
    return Hosts(redis, tmp_path)


@pytest.fixture
def first(hosts):
    (first := hosts.recorder("first")).run_once([])
    return first


@pytest.fixture
def refused(hosts, first):
    second = hosts.recorder("second")
    eventually(lambda: first.run_once([]) or second.run_once([]) or hosts.problems())
    return second


def test_a_second_file_is_refused_and_status_says_so(hosts, refused):
    assert hosts.problems() == ["history-split.files"]
    assert not refused.database.file.exists()


@pytest.mark.parametrize("loss", ["the recorder", "Redis too"])
def test_a_refused_worker_does_not_take_over(hosts, first, refused, loss):
    first.close()
    if loss == "Redis too":
        hosts.redis.flush()
    refused.run_once([])
    assert (refused.database.file.exists(), hosts.problems()) == (False, ["history-split.files"])


def test_a_refused_worker_moves_the_fleet_to_its_file_once_it_is_restarted_alone(hosts, first, refused):
    first.close()
    hosts.recorder("second").run_once([])
    assert (hosts.place(), hosts.problems()) == (str(refused.database.file), [])


def test_a_worker_that_follows_a_killed_one_without_its_file_takes_over(hosts, first):
    second = hosts.recorder("second")
    for _ in range(2):
        second.run_once([])
    assert hosts.place() == str(first.database.file)
    hosts.client.delete(recorder_state.LOCK)  # it lapses
    second.run_once([])
    assert (hosts.place(), hosts.problems()) == (str(second.database.file), [])


def test_containers_that_share_a_volume_stand_in_for_each_other(hosts, first):
    (hosts.folder / "second").symlink_to(hosts.folder / "first")
    second = hosts.recorder("second")
    second.run_once([])
    first.close()
    second.run_once([])
    assert hosts.place() == str(second.database.file)
    assert (recorder_state.load(hosts.client).moved_at, hosts.problems()) == (0, [])
