"""What `check` and `diff` say of the clusters' identities."""

from contextlib import suppress

from redis import RedisError

from bcs_sync.api import Cluster
from bcs_sync.api.errors import TargetError
from bcs_sync.errors import SyncError
from bcs_sync.fleet.memory_store import memory_store
from bcs_sync.fleet.recognition import objecting_target, targets_with_records
from bcs_sync.fleet.routes import Installation
from bcs_sync.fleet.sources import Snapshot
from bcs_sync.ledger.reading import LedgerView
from bcs_sync.model.findings import Finding
from bcs_sync.model.guard import OtherCluster


class IdentityCheck:
    """For the clusters of one run of a command."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._first_ids: dict[str, str] = {}

    def require_trusted(self, cluster: Cluster, snapshot: Snapshot) -> None:
        """Raises SyncError if the fleet would take the cluster that answered for another."""
        identity, pinned = snapshot.identity, cluster.pinned_identity()
        if identity and (trusted := pinned or self._remembered(cluster.id)):
            if trusted != identity:
                raise OtherCluster(cluster.id, identity, trusted, is_pinned=bool(pinned))
            return
        with suppress(TargetError):  # whoever reads that target next says so
            targets = targets_with_records(self._installation.reader(cluster).routes.values())
            if objector := objecting_target(targets, snapshot.objects_of, snapshot.coverage):
                raise SyncError(Finding("foreign-records", cluster.id, objector))

    def remark(self, cluster: Cluster, snapshot: Snapshot) -> str:
        self.require_trusted(cluster, snapshot)
        if not (identity := snapshot.identity):
            return "" if identity is None else str(Finding("identity-unread"))
        twin = self._first_ids.setdefault(identity, cluster.id)
        return f"its identity is {identity}" + (f", the same as that of {twin}" if twin != cluster.id else "")

    def _remembered(self, cluster: str) -> str | None:
        """Redis and the database have checks of their own."""
        with suppress(SyncError, RedisError):
            if identity := LedgerView(self._installation.redis_servers, cluster).verified_identity():
                return identity
        with suppress(SyncError):
            return memory_store(self._installation).decisions_of(cluster).identity
        return None
