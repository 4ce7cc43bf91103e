"""What a running `watch` has imported, as Python itself reports it."""

import re

from bcs_sync.settings.plugins import TARGETS
from tests.support.waiting import eventually

CLIENTS = {
    "bcs_sync.systems.cmdb.kube.client",
    "bcs_sync.systems.cmdb.pods.client",
    "bcs_sync.systems.dns.etcd",
    "bcs_sync.systems.storage.client",
    "requests",
}


def modules_of_targets():
    specs = [TARGETS.load(name) for name in ("cmdb", "dns", "storage")]
    return {each.open.partition(":")[0] for spec in specs for each in (spec, *spec.variants.values())}


def test_a_watcher_loads_no_targets_client(fleet):
    fleet.forks = False  # a fork would start with the test's own imports
    fleet.settings["dns"] = {"etcd": [fleet.storage.url]}  # no worker runs, so nothing is sent there
    fleet.add_cluster().launch("shop", "web", 1)
    fleet.start("watch", PYTHONVERBOSE="1")
    eventually(lambda: "now following its changes" in fleet.log())
    fleet.stop()
    loaded = set(re.findall(r"import '([\w.]+)'", fleet.log()))
    (fleet.folder / "log").unlink()  # or a failure would print thousands of lines
    assert {"bcs_sync.systems.mesos.source", "bcs_sync.systems.dns.spec"} <= loaded
    assert loaded & (CLIENTS | modules_of_targets()) == set()
