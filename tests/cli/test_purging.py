"""`retire --purge` writes to a target by itself, under the same rules as the fleet."""

import time

import pytest

from bcs_sync.database.memory import ClusterMemory
from bcs_sync.fleet.roster import Roster, update_roster
from bcs_sync.ledger.deciding import Controls
from bcs_sync.ledger.pacing import Pace
from bcs_sync.ledger.reading import LedgerView
from bcs_sync.net.server import Response
from bcs_sync.settings.whole import Settings
from tests.support.waiting import eventually

GONE, STAYS, COUNT = "BCS-K8S-40002", "BCS-K8S-40001", 6


@pytest.fixture
def fleet(module_fleet):
    """No role runs. The roster remembers a cluster that has left."""
    fleet = module_fleet
    fleet.redis.flush()
    for file in fleet.folder.glob(".bcs-sync/history.db*"):
        file.unlink()
    clusters = [{"id": STAYS, "source": "kubernetes"}]
    fleet.settings |= {"cmdb": None, "clusters": clusters, "storage": {"urls": [fleet.storage.url]}}
    fleet.loaded = Settings(redis=fleet.redis.url, storage={"urls": [fleet.storage.url]})
    remember(fleet)
    for number in range(COUNT):
        fleet.storage.put(GONE, "Pod", f"shop/web-{number}", {})
    fleet.deleted_at, fleet.answer = [], lambda: None

    def note(request):
        if request.method == "DELETE":
            fleet.deleted_at.append(time.monotonic())
            return fleet.answer()
        return None

    fleet.storage.fault = note
    return fleet


def remember(fleet):
    update_roster(fleet.loaded.redis_servers, Roster({GONE: ClusterMemory(written_to={"storage": []})}))


def purge(fleet, expect=0):
    return fleet.run("retire", GONE, "--purge", expect=expect)


def left(fleet):
    return len(fleet.storage.records(GONE, "Pod"))


def test_a_pause_from_before_the_cluster_left_holds_until_it_is_resumed(fleet):
    Controls(fleet.loaded.redis_servers, GONE, "storage").pause()
    assert f"`bcs-sync resume --cluster {GONE} --target storage`" in purge(fleet, expect=2).stderr
    assert left(fleet) == COUNT
    fleet.settings["clusters"] = []
    fleet.run("resume", "--cluster", GONE, "--target", "storage")
    purge(fleet)
    assert left(fleet) == 0


def test_a_pause_of_the_whole_target_holds_even_once_redis_is_emptied(fleet):
    fleet.run("pause", "--target", "storage")
    fleet.redis.flush()
    remember(fleet)
    assert "is paused" in purge(fleet, expect=2).stderr
    assert left(fleet) == COUNT


def test_a_pause_stops_a_purge_that_has_begun(fleet):
    fleet.settings["storage"]["max_writes_per_second"] = 4
    fleet.answer = lambda: Controls(fleet.loaded.redis_servers, GONE, "storage").pause() and None
    assert "is paused" in purge(fleet, expect=2).stderr
    assert left(fleet) == COUNT - 1


def test_it_takes_its_turn_under_the_fleets_rate_limit(fleet):
    fleet.settings["storage"]["max_writes_per_second"] = 8
    began = time.monotonic()
    Pace(fleet.loaded.redis_servers, STAYS, "storage").reserve(16, per_second=8)
    purge(fleet)
    assert left(fleet) == 0
    assert fleet.deleted_at[0] >= began + 2
    assert fleet.deleted_at[-1] >= began + 2.5


def test_it_sends_nothing_while_the_target_has_asked_the_fleet_for_a_pause(fleet):
    began, asked_at = time.monotonic(), []
    fleet.storage.fault = lambda _: asked_at.append(time.monotonic())
    Pace(fleet.loaded.redis_servers, STAYS, "storage").throttle(2, "too many requests")
    purge(fleet)
    assert (left(fleet), asked_at[0] >= began + 2) == (0, True)


def test_a_request_for_a_pause_is_heeded_and_passed_on_to_the_fleet(fleet):
    fleet.settings["storage"]["concurrency"] = 1
    fleet.answer = lambda: Response(b"", 429, {"Retry-After": "1"}) if len(fleet.deleted_at) == 1 else None
    process = fleet.start("retire", GONE, "--purge")
    eventually(lambda: LedgerView(fleet.loaded.redis_servers, STAYS).target("storage").throttled)
    assert (process.wait(60), left(fleet)) == (0, 0)
    assert fleet.deleted_at[-1] >= fleet.deleted_at[0] + 1
