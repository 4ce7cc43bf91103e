"""`sandbox`: a changing cluster in a given ZooKeeper, and stand-ins for the targets, for a fleet elsewhere."""

import logging
from contextlib import ExitStack, closing

from kazoo.handlers.threading import KazooTimeoutError

from bcs_sync import logs
from bcs_sync.api.values import parse_hosts, parse_listen
from bcs_sync.demo.cmdb import CmdbStandIn, sample_business
from bcs_sync.demo.scheduler import DemoCluster, SchedulerStandIn
from bcs_sync.errors import SyncError
from bcs_sync.local.store.routes import Store
from bcs_sync.local.supervisor import stop_on_signal
from bcs_sync.net.server import Application, Server, naming_port_errors

_log = logging.getLogger(__name__)

# Not the scheduler's own root, so that a real cluster's ZooKeeper comes to no harm.
_ROOT = "/bcs-sync-demo"


def sandbox(*, zookeeper: str, storage: str, cmdb: str) -> None:
    logs.configure("sandbox")
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store()))
        stack.enter_context(_serve(store, "--storage", storage))
        stack.enter_context(_serve(CmdbStandIn(sample_business()), "--cmdb", cmdb))
        try:
            scheduler = stack.enter_context(closing(SchedulerStandIn(parse_hosts(zookeeper), _ROOT)))
        except ValueError as error:
            raise SyncError(f"--zookeeper: {error}") from None
        except KazooTimeoutError:
            raise SyncError(f"ZooKeeper at {zookeeper} does not answer") from None
        stop = stop_on_signal()
        if scheduler.client.exists(_ROOT):
            scheduler.delete("")
        cluster = DemoCluster(scheduler)
        _log.info("the cluster at %s%s now changes twice a second", zookeeper, _ROOT)
        while not stop.wait(0.5):
            cluster.change_if_possible()


def _serve(application: Application, option: str, text: str) -> Server:
    try:
        address = parse_listen(text)
    except ValueError as error:
        raise SyncError(f"{option}: {error}") from None
    with naming_port_errors(option, address):
        return Server(application, address.port, address.host)
