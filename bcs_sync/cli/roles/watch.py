"""`watch`."""

from bcs_sync import logs
from bcs_sync.errors import SyncError
from bcs_sync.local.supervisor import stop_on_signal
from bcs_sync.report.scope import Scope
from watcher import service


def watch(scope: Scope) -> None:
    logs.configure("watch", scope.settings.log_format)
    if not (scope.targets() or scope.autoscaled()):
        raise SyncError(f"{scope.cluster} has no target, so there is nothing to watch")
    only = scope.cluster and scope.cluster.strip()
    service.watch(scope.settings, only, stop_on_signal())
