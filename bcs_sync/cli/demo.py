"""`demo`: the real fleet, Redis and ZooKeeper, around a made-up cluster and stand-ins for the targets."""

import logging
import os
import shutil
import sys
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from bcs_sync import logs
from bcs_sync.cli.autoscalers import autoscalers
from bcs_sync.cli.output import say
from bcs_sync.cli.status import status
from bcs_sync.demo.cmdb import Cmdb, sample_business
from bcs_sync.demo.scaled_application import ScaledApplications, autoscaler
from bcs_sync.demo.scheduler import DemoCluster, Scheduler
from bcs_sync.errors import SyncError
from bcs_sync.local.roles import Roles
from bcs_sync.local.servers import free_port, zookeeper_command
from bcs_sync.local.store.routes import Store
from bcs_sync.local.supervisor import Supervisor, stop_on_signal
from bcs_sync.local.up import FirstSync, running_fleet, supervise
from bcs_sync.net.server import Server
from bcs_sync.report.comparison import compare
from bcs_sync.report.rest import Rest
from bcs_sync.report.scope import Scope
from bcs_sync.settings import Settings, load_settings
from bcs_sync.settings.loading import CONFIG_VARIABLE

_log = logging.getLogger(__name__)

_SCALED, _BUSY_CORES = ("shop", "checkout"), 1.0
_CHECKED_CHANGES = 50
_PATIENCE_SECONDS = 90
_SETTINGS = """\
reconcile_interval = 60

[[clusters]]
id = "BCS-MESOS-10001"
source = "zookeeper"
zookeeper = "{zookeeper}/blueking"
biz_id = 3

[storage]
urls = ["{storage}"]

[cmdb]
url = "{cmdb}"

# Quicker than the defaults, so that there is something to see.
[autoscaler]
cadvisor_port = {cadvisor_port}
interval = 1
up_cooldown = 10
down_cooldown = 10
down_window = 10

[flower]
listen = "127.0.0.1:{flower_port}"
"""


def demo(*, once: bool) -> None:
    logs.configure("demo")
    stop = stop_on_signal()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="bcs-sync-demo-")))
        supervisor = stack.enter_context(Supervisor(forks=False))  # the stand-ins run on threads
        port = free_port()
        _log.info("starting ZooKeeper on 127.0.0.1:%d, and filling it with a made-up cluster", port)
        supervisor.start_server("ZooKeeper", zookeeper_command(folder, port))
        scheduler = stack.enter_context(closing(Scheduler(f"127.0.0.1:{port}")))
        cluster, scaled = DemoCluster(scheduler), ScaledApplications(scheduler, "BCS-MESOS-10001")
        scaled.scale(*_SCALED, 2)
        scheduler.save("crd/autoscaler/{}/{}".format(*_SCALED), autoscaler(*_SCALED, cpu=50))
        storage = stack.enter_context(Server(stack.enter_context(closing(Store()))))
        cmdb = stack.enter_context(Server(Cmdb(sample_business())))
        addresses = {"zookeeper": f"127.0.0.1:{port}", "storage": storage.url, "cmdb": cmdb.url}
        scope = Scope(_write_settings(folder, **addresses, cadvisor_port=_start_scaling(stack, scaled)))
        roles = stack.enter_context(running_fleet(supervisor, scope))

        first_sync, deadline = FirstSync(scope), time.monotonic() + _PATIENCE_SECONDS
        supervise(roles, stop, until=lambda: first_sync.is_over() or time.monotonic() > deadline)
        if once:
            supervise(roles, stop, until=lambda: scaled.instances[_SCALED] > 2 or time.monotonic() > deadline)
            _share_load(scaled, cores=_BUSY_CORES)
            if scaled.instances[_SCALED] == 2:
                raise SyncError("the demo's busy application was not scaled")
            autoscalers(scope, as_json=False, with_samples=False)
            _check(scope, cluster, roles, stop)
            return
        _invite(storage.url)
        while not stop.wait(0.5):
            roles.tend()
            cluster.change_if_possible()
            _share_load(scaled, cores=_BUSY_CORES if time.time() % 120 < 60 else _BUSY_CORES / 3)


def _start_scaling(stack: ExitStack, scaled: ScaledApplications) -> int:
    """Returns cAdvisor's port."""
    _share_load(scaled, cores=_BUSY_CORES)
    scaled.announce(stack.enter_context(Server(scaled.driver)).server_port)
    return stack.enter_context(Server(scaled.cadvisor)).server_port


def _share_load(scaled: ScaledApplications, *, cores: float) -> None:
    scaled.cadvisor.cores = cores / scaled.instances[_SCALED]


def _write_settings(folder: Path, **addresses: object) -> Settings:
    # The operator's own variables could point the demo at real servers.
    for variable in [name for name in os.environ if name.upper().startswith(("BCS_SYNC_", "CELERY_", "FLOWER_"))]:
        del os.environ[variable]
    file = folder / "bcs-sync.toml"
    file.write_text(_SETTINGS.format(**addresses, flower_port=free_port(5555)))
    os.environ[CONFIG_VARIABLE] = str(file)
    return load_settings()


def _check(scope: Scope, cluster: DemoCluster, roles: Roles, stop: threading.Event) -> None:
    _log.info("making %d changes in the cluster", _CHECKED_CHANGES)
    for _ in range(_CHECKED_CHANGES):
        cluster.change()
    rest, deadline = Rest(scope), time.monotonic() + _PATIENCE_SECONDS
    supervise(roles, stop, until=lambda: (rest.is_reached() and not rest.explanation()) or time.monotonic() > deadline)
    if stop.is_set():
        raise SyncError("the demo was interrupted")
    unhealthy = status(scope, as_json=False)
    found = compare(scope)
    if unhealthy or found.differences or found.skipped or found.errors:
        details = [f"{len(found.differences)} records differ", *found.skipped, *found.errors, *rest.waiting_for]
        raise SyncError(f"the demo is not in sync: {'; '.join(details)}")
    say("In sync: ZooKeeper was read afresh and compared with every record in storage and CMDB.")


def _invite(storage_url: str) -> None:
    command = shutil.which("bcs-sync", path=Path(sys.executable).parent) or "bcs-sync"
    say("")
    say("The cluster now changes twice a second. Ctrl-C stops everything. In another terminal, try:")
    say(f"  export {CONFIG_VARIABLE}={os.environ[CONFIG_VARIABLE]}")
    for arguments in ("status --watch", "events --follow", "explain service/shop/web", "autoscalers", "diff"):
        say(f"  {command} {arguments}")
    say(f"  curl {storage_url}/bcsstorage/v1/mesos/dynamic/all_resources/clusters/BCS-MESOS-10001/service")
    say("")
