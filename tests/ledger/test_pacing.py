"""A limit on writes per second, and targets that ask for a pause."""

import time

from bcs_sync.net.server import Response
from tests.support.waiting import becomes, eventually

RATE = 25


def test_the_limit_covers_all_clusters_and_workers_and_so_does_a_pause(fleet):
    fleet.settings["storage"]["max_writes_per_second"] = RATE
    clusters = [fleet.add_cluster(), fleet.add_cluster()]
    for mesos in clusters:
        mesos.launch("shop", mesos.id, 49)
    arrivals = []
    fleet.storage.fault = lambda request: request.method == "PUT" and arrivals.append(time.monotonic())
    fleet.start("worker", "--target", "storage")
    fleet.start_roles()
    fleet.settle()
    assert len(arrivals) == 100
    assert arrivals[-1] - arrivals[0] > 0.8 * len(arrivals) / RATE

    fleet.storage.fault = lambda _: Response(b"", 429, {"Retry-After": "600"})
    clusters[0].launch("shop", "first", 1)
    eventually(lambda: "asked for a pause" in fleet.log())
    fleet.storage.fault = None
    assert "asked for a pause" in clusters[1].run("reconcile", "--target", "storage", expect=1).stderr
    asked = len(fleet.storage.requests)
    clusters[1].launch("shop", "second", 5)
    becomes(lambda: len(clusters[1].pods()), 54)
    assert len(fleet.storage.requests) == asked


def test_writes_go_on_once_the_pause_is_over(fleet):
    mesos = fleet.add_cluster(targets=["storage"])
    mesos.launch("shop", "web", 0)
    fleet.start_roles()
    fleet.settle()
    arrivals = []

    def busy_at_first(_request):
        arrivals.append(time.monotonic())
        return len(arrivals) == 1 and Response(b"", 503, {"Retry-After": "2"})

    fleet.storage.fault = busy_at_first
    mesos.save("secret/shop/a", {"metadata": {"namespace": "shop", "name": "a"}})
    becomes(lambda: list(mesos.stored("secret")), ["shop/a"])
    assert arrivals[1] - arrivals[0] > 1.9
