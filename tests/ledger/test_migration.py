"""A ledger in format 1 is migrated when it is first met. These are the ledgers that the releases stored."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from redis import Redis, ResponseError

from bcs_sync.api import Cluster
from bcs_sync.errors import SyncError
from bcs_sync.ledger import scripts
from bcs_sync.ledger.inspecting import Inspector
from bcs_sync.ledger.moving import Elsewhere, LedgerMove
from bcs_sync.ledger.planning import PlanLedger
from bcs_sync.ledger.publishing import Publisher
from bcs_sync.ledger.scaling import ScalingLedger
from bcs_sync.settings.whole import Settings
from tests.compatibility.stored import recorded, restore_redis

MESOS, KUBERNETES = "BCS-MESOS-10001", "BCS-K8S-40001"
ENCODINGS = {"9174a28": "utf-8", "5fd0914/busy": "latin-1"}
STORED = [("9174a28", MESOS), ("5fd0914/busy", MESOS), ("5fd0914/busy", KUBERNETES)]
READERS = {"hash": "HGETALL", "set": "SMEMBERS", "zset": "ZRANGE 0 -1 WITHSCORES", "stream": "XRANGE - +"}
# It fails as a command does that Redis refuses.
FAILING_WRITE = """
local writes, real = 0, redis
local redis = {call = function(command, ...)
    writes = writes + ((command:match('GET') or command:match('EXISTS')) and 0 or 1)
    assert(writes ~= tonumber(ARGV[1]), 'broken off')
    return real.call(command, ...)
end}
"""


def restore(url, release, cluster):
    keys = {name: each for name, each in recorded(f"{release}/redis").items() if f"{{{cluster}}}" in name}
    restore_redis(url, keys, ENCODINGS[release])


def servers_of(redis, **more):
    return Settings(redis=redis.url, shards=4, **more).redis_servers


def contents(client):
    found = {}
    for name in client.scan_iter():
        command, *arguments = READERS[client.type(name).decode()].split()
        value = client.execute_command(command, name, *arguments)
        if b"report" in value:
            value[b"report"] = json.loads(value[b"report"])
        found[name.decode().partition("}:")[2]] = value
    return found


def lead(servers):
    return Publisher(servers, Cluster(id=MESOS), {"storage": {"secret"}, "cmdb": {"taskgroup"}}).lead()


@pytest.fixture
def client(redis):
    with Redis.from_url(redis.url) as client:
        yield client


@pytest.mark.parametrize(("release", "cluster"), STORED)
def test_all_but_the_renamed_stays_as_it_was(redis, client, release, cluster):
    restore(redis.url, release, cluster)
    before = contents(client)
    assert Inspector(servers_of(redis), cluster).changes(1)[1]
    after = contents(client)
    assert after.pop("meta")[b"format"] == b"3"
    before["changes"] = before.pop("events")
    for target in ("storage", "cmdb"):
        held = {*before.pop(f"{target}:held", ()), *before.pop(f"{target}:held-replacements", ())}
        assert after.pop(f"{target}:holds", {}).keys() == held
    for key in before.pop("missing", ()):
        del before["objects"][key]
    for state in (before["storage:state"], before["cmdb:state"]):
        state[b"has_listing"] = state.pop(b"seeded")
        state[b"report"] |= json.loads(state.pop(b"findings", "{}"))
    assert after == {name: each for name, each in before.items() if name != "meta"}


@pytest.mark.parametrize(("release", "cluster"), STORED)
def test_a_migration_that_breaks_off_at_any_write_is_finished_by_the_next_call(redis, client, release, cluster):
    ledger, prefix = Inspector(servers_of(redis), cluster), scripts.prefix_of(cluster)
    restore(redis.url, release, cluster)
    ledger.source()
    whole = contents(client)
    for failing in count(2):
        client.flushall()
        restore(redis.url, release, cluster)
        try:
            client.eval(FAILING_WRITE + scripts._text("migrating"), 1, prefix, failing)
            break
        except ResponseError:
            assert client.hget(f"{prefix}meta", "format") != b"1"  # the only one under which an old role works
        ledger.source()
        assert contents(client) == whole, failing
    assert failing > 10


def test_the_identity_that_check_and_diff_ask_for_is_read_without_a_migration(redis, client):
    restore(redis.url, "5fd0914/busy", KUBERNETES)
    before = contents(client)
    assert Inspector(servers_of(redis), KUBERNETES).verified_identity() == "9bc7754d-53d8-461a-9634-03023e4417e6"
    assert contents(client) == before


def test_many_roles_may_meet_it_at_once(redis):
    restore(redis.url, "5fd0914/busy", MESOS)
    with ThreadPoolExecutor(8) as pool:
        states = list(pool.map(lambda _: Inspector(servers_of(redis), MESOS).target("storage"), range(8)))
    assert {(each.held["secret"], each.report.began) for each in states} == {(12, 1798888952654)}


@pytest.fixture
def as_a_command(monkeypatch):
    monkeypatch.setattr(scripts, "is_role", False)


def test_a_command_leaves_the_ledger_of_a_running_old_watcher(redis, client, as_a_command):
    restore(redis.url, "5fd0914/busy", MESOS)
    before = contents(client)
    client.set(lease := f"bcs:{{{MESOS}}}:watcher", "old", ex=60)
    with pytest.raises(SyncError, match="earlier release"):
        Inspector(servers_of(redis), MESOS).source()
    assert client.getdel(lease) == b"old"
    assert contents(client) == before


def test_a_command_leaves_the_pointer_that_a_running_old_watcher_renews(redis, client, as_a_command):
    pointer = {"format": "moved", "moved_to": "redis://ledger", "home": 5, "led_at": client.time()[0] * 1000}
    client.hset(meta := f"bcs:{{{MESOS}}}:meta", mapping=pointer)
    with pytest.raises(SyncError, match="earlier release"):
        Inspector(servers_of(redis), MESOS).source()
    assert client.hget(meta, "format") == b"moved"


def test_a_new_watcher_need_not_wait_for_the_old_ones_lease(redis, client, monkeypatch):
    monkeypatch.setattr(scripts, "is_role", True)
    restore(redis.url, "5fd0914/busy", MESOS)
    client.set(f"bcs:{{{MESOS}}}:watcher", "old", ex=60)
    assert lead(servers_of(redis))


@pytest.mark.parametrize(("release", "waits"), [("9174a28", True), ("5fd0914/busy", False)])
def test_writing_waits_for_a_snapshot_only_if_the_old_watcher_noted_no_settings(redis, client, release, waits):
    restore(redis.url, release, MESOS)
    Inspector(servers_of(redis), MESOS).source()
    assert client.hexists(f"bcs:{{{MESOS}}}:meta", "awaits_snapshot") == waits


def test_a_standby_and_the_protected_keys_stay(redis, client):
    restore(redis.url, "5fd0914/busy", MESOS)
    client.hset(f"bcs:{{{MESOS}}}:cmdb:state", mapping={"rival": 1, "obstacle": "another writes"})
    client.sadd(f"bcs:{{{MESOS}}}:cmdb:doubted", "a")
    assert Inspector(servers_of(redis), MESOS).target("cmdb").standby_reason == "another writes"
    after = contents(client)
    assert (after["cmdb:state"][b"has_other_writer"], after["cmdb:protected"]) == (b"1", {b"a"})


def test_an_inherited_record_is_no_longer_an_alteration(redis, client):
    restore(redis.url, "5fd0914/busy", MESOS)
    for address, reason in {"a": "its inherited record differs in labels", "b": "CMDB took the record, but"}.items():
        client.hset(f"bcs:{{{MESOS}}}:cmdb:altered", address, f'{{"sent":"1","held":"2","reason":"{reason}"}}')
    planner = PlanLedger(servers_of(redis), MESOS, "cmdb")
    assert planner.acquire()
    assert planner.altered().keys() == {"b"}


def test_a_departed_clusters_pause_stays(redis, client):
    client.hset(f"bcs:{{{MESOS}}}:storage:state", "paused", 5)  # all that a freed ledger had
    assert LedgerMove(servers_of(redis), MESOS).free(unwatched_for=0)
    assert lead(servers_of(redis))
    assert Inspector(servers_of(redis), MESOS).target("storage").paused_at == 5


def test_a_cluster_that_is_only_scaled_gets_the_format_too(redis, client):
    assert ScalingLedger(servers_of(redis), MESOS).acquire(min_age=0)
    assert client.hget(f"bcs:{{{MESOS}}}:meta", "format") == b"3"


class TestASeparateLedger:
    @pytest.fixture
    def url(self, redis, client):
        restore(url := redis.url[:-1] + "1", "5fd0914/busy", MESOS)
        with Redis.from_url(url) as separate:
            separate.hset(f"bcs:{{{MESOS}}}:meta", "home", 5)
        address = servers_of(redis, ledger=url).ledger.address
        client.hset(f"bcs:{{{MESOS}}}:meta", mapping={"format": "moved", "moved_to": address, "home": 5, "led_at": 5})
        return url

    def test_it_stays_where_it_is_with_its_objects(self, redis, url):
        servers = servers_of(redis, ledger=url)
        assert lead(servers)
        assert Inspector(servers, MESOS).source().objects == len(
            recorded("5fd0914/busy/redis")[f"bcs:{{{MESOS}}}:objects"]["hash"]
        )

    def test_the_broker_still_says_where_it_is(self, redis, url):
        with pytest.raises(Elsewhere, match=r"has moved to redis://[\d.:]+/1"):
            lead(servers_of(redis))

    def test_it_moves_back_with_its_decisions_in_the_same_upgrade(self, redis, url):
        servers = servers_of(redis, former_ledger=url)
        assert lead(servers)
        ledger = Inspector(servers, MESOS)
        assert (ledger.target("cmdb").paused_at, ledger.target("storage").held) == (1798888968285, {"secret": 12})
