"""`watch`."""

from bcs_sync import logs
from bcs_sync.errors import SyncError
from bcs_sync.fleet.reloading import Reloader
from bcs_sync.local.supervisor import stop_on_signal
from bcs_sync.report.scope import Scope
from bcs_sync.settings.live import live_settings
from watcher import service


def watch(scope: Scope) -> None:
    logs.configure("watch", scope.settings.log_format)
    if scope.cluster and not (scope.targets() or scope.autoscaled()):
        raise SyncError(f"{scope.cluster} has no target, so there is nothing to watch")
    only = scope.cluster and scope.cluster.strip()
    Reloader("watcher").start()
    service.watch(lambda: live_settings().current, only, stop_on_signal())
