"""State that has outlived the settings, or the time, that made it."""

import json

import pytest

from bcs_sync.demo import samples
from bcs_sync.fleet.providers import Answer
from bcs_sync.fleet.roster import Roster, load_roster
from bcs_sync.net.server import Response
from bcs_sync.settings.loading import load_settings
from tests.faults.proxy import Proxy
from tests.support import kubernetes as k8s
from tests.support.fleet import ledger_of
from tests.support.kube_fleet import ID, add_cluster, stored
from tests.support.targets import pod
from tests.support.waiting import becomes, eventually

pytestmark = pytest.mark.long

GAME_GROUP = "tkex.tencent.com"


def restart(fleet, **changes):
    fleet.stop()
    fleet.settings["clusters"][0] |= changes
    fleet.start("up")
    fleet.settle()


@pytest.fixture
def shop(fleet, api):
    """A namespace with a Secret, which a running fleet has synced."""
    add_cluster(fleet, api.kubeconfig(fleet.folder / "prod.yaml"), extra_kinds=["Secret"])
    name = api.namespace()
    api.create(k8s.resource("v1", "Secret", name, "key") | {"stringData": {"password": "made-up"}})
    restart(fleet)
    return name


def test_the_objects_of_a_removed_kind_leave_redis_and_are_never_written_again(fleet, shop):
    restart(fleet, extra_kinds=[])
    fleet.storage.delete(ID, "Secret", f"{shop}/key")
    fleet.run("reconcile")
    fleet.settle()
    assert stored(fleet, "Secret", shop) == {}
    kinds = {key.partition(b"/")[0] for key in ledger_of(fleet).hkeys(f"bcs:{{{ID}}}:objects")}
    assert kinds & {b"Namespace", b"Secret"} == {b"Namespace"}
    assert fleet.problems() == ""


def test_status_names_the_command_that_deletes_a_removed_kinds_records(fleet, shop):
    restart(fleet, extra_kinds=[])
    eventually(lambda: fleet.found("former-kind", cluster=ID, target="storage", kind="Secret"))
    fleet.run("retire", ID, "--kind", "secret", "--purge")
    assert (stored(fleet, "Secret", shop), fleet.found("former-kind")) == ({}, [])
    assert f"None/{shop}" in fleet.storage.records(ID, "Namespace")


def test_a_kind_that_is_still_synced_cannot_be_retired(fleet, shop):
    assert "has nothing of that to retire" in fleet.run("retire", ID, "--kind", "Secret", "--purge", expect=2).stderr
    assert "key" in stored(fleet, "Secret", shop)


def test_a_purge_covers_extra_kinds(fleet, api, shop):
    api.create(k8s.resource("v1", "LimitRange", shop, "limits"))
    restart(fleet, extra_kinds=["LimitRange"])
    assert "limits" in stored(fleet, "LimitRange", shop)
    fleet.stop()
    fleet.settings["clusters"] = []
    fleet.run("retire", ID, "--purge")
    assert [fleet.storage.records(ID, kind) for kind in ("LimitRange", "Secret", "Namespace")] == [{}, {}, {}]


def test_a_value_that_waited_is_not_sent_unmasked_once_a_mask_is_added(fleet, api, shop):
    fleet.run("pause")
    api.create(k8s.resource("v1", "Secret", shop, "later") | {"data": {"password": "aHVudGVyMg=="}})
    eventually(lambda: fleet.found("paused.changes-wait", target="storage", count=1))
    fleet.stop()
    fleet.run("resume")
    restart(fleet, masks=[{"kind": "Secret", "path": "data"}])
    assert "later" in stored(fleet, "Secret", shop)
    assert not any(b"aHVudGVyMg==" in each.body for each in fleet.storage.requests)


def test_a_removed_game_kind_fails_nothing_in_cmdb(fleet, api):
    api.define("GameDeployment", GAME_GROUP)
    add_cluster(fleet, api.kubeconfig(fleet.folder / "prod.yaml"), extra_kinds=["GameDeployment"])
    name = api.namespace()
    game = k8s.resource(f"{GAME_GROUP}/v1", "GameDeployment", name, "lobby") | {"spec": {"replicas": 1}}
    api.create(game)
    api.create(k8s.pod(name, "lobby-0", "node-a", owner=game))
    restart(fleet)
    restart(fleet, extra_kinds=[], exclude_kinds=["GameDeployment"])
    fleet.run("retire", ID, "--kind", "GameDeployment", "--purge")
    fleet.run("reconcile")
    becomes(lambda: [each["ref"]["kind"] for each in fleet.cmdb.records("pod", name).values()], ["pods"])
    becomes(fleet.problems, "")


def test_a_removed_target_keeps_its_records_until_it_is_retired(fleet):
    mesos = fleet.add_cluster()
    mesos.launch("shop", "web", 2)
    restart(fleet)
    restart(fleet, targets=["storage"])
    assert len(mesos.pods()) == 2
    assert f"`bcs-sync retire {mesos.id} --target cmdb`" in fleet.status("--all")
    assert not ledger_of(fleet).exists(f"bcs:{{{mesos.id}}}:cmdb:written")
    fleet.run("retire", mesos.id, "--target", "cmdb", "--purge")
    assert (len(mesos.pods()), len(mesos.stored()), "retire" in fleet.status("--all")) == (0, 2, False)


def test_after_a_long_stop_nothing_from_before_it_is_written(fleet, zookeeper):
    link = Proxy(zookeeper.port)
    fleet.settings["election"] = {"enabled": False}
    mesos = fleet.add_cluster(targets=["storage"])
    mesos.settings["zookeeper"] = link.address + mesos.root
    dead, changed = mesos.launch("shop", "web", 2)
    restart(fleet)
    fleet.stop()
    ledger_of(fleet).hincrby(f"bcs:{{{mesos.id}}}:meta", "seen_at", -60_000)
    mesos.delete(f"application/shop/web/{dead}")
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 1, status="Lost"))
    fleet.storage.delete(mesos.id, "taskgroup", f"shop/{dead}")
    fleet.storage.put(mesos.id, "taskgroup", f"shop/{changed}", {"status": "Lost"})
    before = len(mesos.writes())
    with link.stalled():
        fleet.start("up")
        becomes(
            lambda: json.loads(mesos.run("status", "--json", expect=1).stdout)["clusters"][0]["targets"][0]["pending"],
            2,
        )
        eventually(lambda: "does not answer" in fleet.log())
        assert mesos.writes()[before:] == []
    fleet.settle()
    puts = [each for each in mesos.writes()[before:] if each.method == "PUT"]
    assert [(changed in each.path, b"Lost" in each.body) for each in puts] == [(True, True)]
    link.stop()


def test_a_restored_redis_does_not_bring_back_an_older_list_of_clusters(fleet, paas):
    fleet.settings["paas"] = {"url": f"{paas.url}/prod", "environment": "prod", "interval": 1}
    paas.projects = {"p": (3, {ID: "prod"})}
    fleet.storage.put(ID, "Pod", "shop/web", pod("web"))
    fleet.start_roles()
    eventually(lambda: fleet.cmdb.pods(ID, 3))
    settings = load_settings(fleet.folder / "bcs-sync.toml", {})
    dump = {name: ledger_of(fleet).get(name) for name in ledger_of(fleet).keys("bcs:roster*")}
    paas.projects = {"p": (4, {ID: "prod"})}
    eventually(lambda: fleet.cmdb.pods(ID, 4))
    paas.fault = lambda _: Response(b"", 500)
    eventually(lambda: load_roster(settings.redis_servers).answer_of("paas").error)
    ledger_of(fleet).mset(dump)
    becomes(lambda: load_roster(settings.redis_servers).answer_of("paas").clusters, {ID: {"biz_id": 4}})


def test_an_answer_to_an_earlier_request_does_not_replace_a_later_ones():
    later = Roster().with_answer("paas", Answer({ID: {"biz_id": 4}}, asked_at=2000))
    assert later.with_answer("paas", Answer({ID: {"biz_id": 3}}, asked_at=1000)) == later
