"""Rounds on real ZooKeeper, Redis and workers, with stand-ins for the driver and cAdvisor."""

import json
from contextlib import closing

import pytest
from kazoo.security import OPEN_ACL_UNSAFE, make_acl

from bcs_sync.api.autoscaler import ScalingMemory
from bcs_sync.demo import samples
from bcs_sync.demo.scaled_application import ScaledApplications, autoscaler
from bcs_sync.ledger.scaling import ScalingLedger
from bcs_sync.net.server import Response
from bcs_sync.net.zookeeper import Ensemble
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.mesos.autoscaler.scheduler import Edited, SchedulerNodes
from tests.support.targets import Observed, answer
from tests.support.waiting import becomes, eventually


@pytest.fixture
def scaled(fleet):
    """Four instances of shop/web at 50%, and nothing running yet."""
    mesos = fleet.add_cluster()
    apps = ScaledApplications(mesos, mesos.id)
    apps.mesos, apps.driver_server, apps.agent = mesos, Observed(apps.driver), Observed(apps.cadvisor)
    apps.announce(apps.driver_server.port)
    apps.scale("shop", "web", 4)
    apps.calls = lambda: [
        each.path.partition("/shop/")[2] for each in apps.driver_server.requests if each.method == "PUT"
    ]
    table = {"cadvisor_port": apps.agent.port, "interval": 0.2}
    fleet.settings |= {"storage": None, "cmdb": None, "autoscaler": table}
    yield apps
    fleet.stop()
    apps.driver_server.stop()
    apps.agent.stop()


def node(scaled, name="web"):
    content, stat = scaled.mesos.client.get(f"{scaled.mesos.root}/crd/autoscaler/shop/{name}")
    return json.loads(content), stat.version


def let_rounds_pass(scaled, count=4):
    goal = len(scaled.agent.requests) + count * scaled.instances["shop", "web"]
    eventually(lambda: len(scaled.agent.requests) >= goal)


def test_two_beats_and_two_workers_scale_once_and_the_cool_down_outlasts_an_edit_and_a_flush(fleet, scaled):
    mesos, written = scaled.mesos, autoscaler("shop", "web", cpu=50) | {"unknown": "kept"}
    mesos.save("deployment/shop/front", samples.companions("shop", "web")["deployment"])
    written["spec"]["scaleTargetRef"] = {"kind": "Deployment", "name": "front"}
    scaled.driver._scale = lambda namespace, _, count: scaled.scale(namespace, "web", count)
    mesos.save_all({"crd/autoscaler/shop/web_hpa": written, "crd/autoscaler/shop/broken": {"spec": {}}})
    scaled.cadvisor.cores = 0.35
    for role in (["beat"], ["beat"], ["worker"], ["worker", "--target", "autoscale"]):
        fleet.start(*role)
    becomes(scaled.calls, ["deployments/front/scale/6"])
    becomes(lambda: node(scaled, "web_hpa")[0].get("Status", {}).get("CurrentInstance"), 6)
    stored, _ = node(scaled, "web_hpa")
    assert (
        stored.pop("Status").items()
        >= {"ScaleNumber": 1, "LastScaleOPeratorType": "scaleUp", "DesiredInstance": 6}.items()
    )
    assert stored == written
    becomes(fleet.problems, f"{mesos.id} autoscaler shop/broken: it is invalid: it has no spec.scaleTargetRef")
    eventually(lambda: "cpu is at 70% against a target of 50%; going to 9 must wait" in fleet.run("autoscalers").stdout)
    assert fleet.run("autoscalers", "--samples").stdout.count("70%") == 6
    assert "/mesosdriver/v4/crr/register" in [each.path for each in scaled.driver_server.requests]

    mesos.save("crd/autoscaler/shop/web_hpa", written)
    eventually(lambda: "Status" in node(scaled, "web_hpa")[0])
    fleet.redis.flush()
    let_rounds_pass(scaled)
    version = node(scaled, "web_hpa")[1]
    let_rounds_pass(scaled)
    assert (len(scaled.calls()), node(scaled, "web_hpa")[1]) == (1, version)


def test_nothing_scales_on_an_edit_a_refusal_a_pause_or_without_samples(fleet, scaled):
    mesos, edited = scaled.mesos, autoscaler("shop", "web", minimum=4, maximum=4, memory=50)
    mesos.save("crd/autoscaler/shop/web", autoscaler("shop", "web", memory=50))
    scaled.cadvisor.mebibytes = 1
    scaled.agent.fault = lambda _: mesos.save("crd/autoscaler/shop/web", edited)
    fleet.start("beat")
    fleet.start("worker")
    let_rounds_pass(scaled)
    scaled.agent.fault = lambda _: Response(b"", 500)
    let_rounds_pass(scaled, 2)
    assert node(scaled)[0]["spec"] == edited["spec"]

    fleet.stop()
    fleet.settings["autoscaler"]["down_window"] = 0
    mesos.save("crd/autoscaler/shop/web", autoscaler("shop", "web", memory=50))
    fleet.start("beat")
    fleet.start("worker")
    let_rounds_pass(scaled)
    assert "cAdvisor gives no sample" in fleet.problems()
    fleet.run("pause", "--target", "autoscaler")
    scaled.agent.fault = None
    eventually(lambda: "is paused, and would scale from 4 to 2" in fleet.run("autoscalers").stdout)
    assert "scaling is paused" in fleet.run("autoscalers").stderr
    assert scaled.calls() == []

    scaled.driver_server.fault = lambda _: answer(result=False, code=1405200, message="it is operating")
    fleet.run("resume")
    eventually(lambda: "scaling has failed" in fleet.problems())
    assert node(scaled)[0]["Status"]["ScaleNumber"] == 0
    scaled.driver_server.fault = None
    becomes(lambda: scaled.instances["shop", "web"], 2)


def test_forbidden_nodes_a_double_claim_and_a_scale_in_the_future_harm_no_other(fleet, scaled):
    mesos, by_deployment = scaled.mesos, autoscaler("shop", "web", memory=25)
    by_deployment["spec"]["scaleTargetRef"] = {"kind": "Deployment", "name": "front"}
    mesos.save("deployment/shop/front", samples.companions("shop", "web")["deployment"])
    from_the_future = autoscaler("shop", "web", memory=25) | {
        "Status": {"LastScaleTime": "2999-01-01T00:00:00Z", "LastScaleOPeratorType": "scaleUp"}
    }
    mesos.save_all(
        {
            "crd/autoscaler/closed/any": {},
            "crd/autoscaler/shop/a": from_the_future,
            "crd/autoscaler/shop/b": by_deployment,
        }
    )
    for path, may_read in (("closed", False), ("shop/a", True)):
        mesos.client.set_acls(
            f"{mesos.root}/crd/autoscaler/{path}", [make_acl("world", "anyone", read=may_read, admin=True)]
        )
    fleet.start("beat")
    fleet.start("worker")
    becomes(scaled.calls, ["applications/web/scale/8"])
    for words in (
        "closed/*: it is invalid: ZooKeeper forbids listing its namespace",
        "shop/a: ZooKeeper forbids writing its status",
        "shop/b: shop/a scales the same application",
    ):
        eventually(lambda words=words: words in fleet.problems())
    mesos.client.set_acls(f"{mesos.root}/crd/autoscaler/closed", OPEN_ACL_UNSAFE)


def test_an_empty_redis_holds_scaling_until_a_watcher_can_have_restored_a_pause(fleet, scaled):
    ledger = ScalingLedger(Settings(redis=fleet.redis.url).redis_servers, scaled.mesos.id)
    assert ledger.acquire(min_age=0)
    assert "Redis is empty" in ledger.note_scale("shop/web", ScalingMemory())
    becomes(lambda: ledger.note_scale("shop/web", ScalingMemory()), "")


def test_a_dry_run_only_says_what_it_would_do(fleet, scaled):
    scaled.mesos.settings["dry_run"] = True
    scaled.mesos.save("crd/autoscaler/shop/web", autoscaler("shop", "web", memory=25))
    fleet.start("up")
    eventually(lambda: "would scale from 4 to 8" in fleet.run("autoscalers").stdout)
    assert "read 1 autoscalers" in fleet.run("check").stdout
    assert (scaled.driver_server.requests, node(scaled)[1]) == ([], 0)


def test_a_status_never_overwrites_a_node_that_was_made_anew(scaled, zookeeper):
    mesos, written = scaled.mesos, autoscaler("a_b", "c_d", cpu=50)
    mesos.save("crd/autoscaler/a_b/c_d", written)
    with closing(SchedulerNodes(Ensemble(zookeeper.address, None, None), mesos.root)) as store:
        [found] = store.autoscalers().values()
        mesos.delete("crd/autoscaler/a_b/c_d")
        mesos.save("crd/autoscaler/a_b/c_d", written)
        with pytest.raises(Edited):
            store.update(found, {"ScaleNumber": 1})
