"""What `check` says of the clusters' identities."""

from contextlib import suppress

from redis import RedisError

from bcs_sync.errors import SyncError
from bcs_sync.history import decisions
from bcs_sync.ledger.reading import LedgerView
from bcs_sync.model.identity import OtherCluster
from bcs_sync.report.identities import PROTECTION_IS_OFF
from bcs_sync.settings import Cluster, Settings


class IdentityCheck:
    """For the clusters of one run of `check`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._first_ids: dict[str, str] = {}

    def remark(self, cluster: Cluster, identity: str | None) -> str:
        """Raises OtherCluster."""
        if not identity:
            return "" if identity is None else PROTECTION_IS_OFF
        pinned = cluster.pinned_identity()
        if (trusted := pinned or self._remembered(cluster.id) or identity) != identity:
            raise OtherCluster(cluster.id, identity, trusted, is_pinned=bool(pinned))
        twin = self._first_ids.setdefault(identity, cluster.id)
        return f"its identity is {identity}" + (f", the same as that of {twin}" if twin != cluster.id else "")

    def _remembered(self, cluster: str) -> str | None:
        """Redis and the database have checks of their own."""
        with suppress(SyncError, RedisError):
            if identity := LedgerView(self._settings, cluster).source().identity:
                return identity
        with suppress(SyncError):
            return decisions.load(self._settings, cluster).decisions.identity
        return None
