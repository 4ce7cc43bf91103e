import sys
from contextlib import closing

import pytest

from bcs_sync.demo import samples
from bcs_sync.demo.scheduler import SchedulerStandIn
from bcs_sync.errors import SettingsError
from tests.faults.proxy import Proxy
from tests.support.informer import example_output, record
from tests.support.waiting import becomes, eventually
from watcher import Informer


@pytest.fixture
def scheduler(zookeeper, request):
    with closing(SchedulerStandIn(zookeeper.address, f"/{request.node.name}")) as scheduler:
        yield scheduler


def test_it_misses_nothing_across_a_lost_connection_whatever_another_callback_does(scheduler, zookeeper, request):
    link = Proxy(zookeeper.port)
    request.addfinalizer(link.stop)
    scheduler.save_all({"service/shop/web": {"v": 1}, "service/game/lobby": {"v": 1}})
    with Informer(link.address + scheduler.root, "Service") as informer:
        informer.subscribe(on_add=lambda _: 1 / 0, on_delete=lambda _: sys.exit())
        assert informer.wait_for_sync()
        heard = record(informer)
        assert [each.name for each in informer.list()] == ["lobby", "web"]
        scheduler.save("service/shop/web", b"{")
        scheduler.save("service/shop/cart", {})
        eventually(lambda: ("add", "cart") in heard)
        assert informer.get("shop", "web").value == {"v": 1}
        with link.cut():
            eventually(lambda: informer.problem)
            scheduler.delete("service/game")
            scheduler.save("service/shop/web", {"v": 2})
        becomes(lambda: heard[3:], [("update", {"v": 1}, {"v": 2}), ("delete", "lobby")])
        assert (informer.list("game"), informer.problem) == ([], None)


def test_a_resync_repeats_each_object(scheduler, zookeeper):
    scheduler.save("crd/autoscaler/shop/web", {"v": 1})
    informer = Informer(zookeeper.address + scheduler.root, "autoscaler", resync_interval=0.05)
    heard = record(informer)
    with informer:
        becomes(lambda: heard[:3], [("add", "web"), *[("update", {"v": 1}, {"v": 1})] * 2])


def test_a_mistyped_root_is_a_problem_until_it_exists(scheduler, zookeeper):
    with Informer(zookeeper.address + scheduler.root, "service") as informer:
        heard = record(informer)
        assert informer.wait_for_sync()
        assert "check the root" in informer.problem
        scheduler.save("service/shop/web", {"v": 1})
        becomes(lambda: informer.problem, None)
        scheduler.save("service/shop/cart", {})
        becomes(lambda: sorted(heard), [("add", "cart"), ("add", "web")])


def test_a_wrong_argument_is_named():
    with pytest.raises(SettingsError, match="zookeeper_auth: expected user:password"):
        Informer("127.0.0.1", "service", auth="hunter2")


def test_the_example_in_the_docs_runs_without_redis_or_celery(scheduler, zookeeper):
    scheduler.save("service/shop/web", samples.companions("shop", "web")["service"])
    assert "web {'app': 'web'}" in example_output(zookeeper=zookeeper.address + scheduler.root)
