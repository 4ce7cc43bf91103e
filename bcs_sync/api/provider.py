"""What the watcher asks of a provider, which is a system that knows which clusters there are."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Protocol

from bcs_sync.api.table import Effect, MustAgree, Table
from bcs_sync.api.values import LIST, Interval
from bcs_sync.model.findings import Text


class ProviderTable(Table):
    """The keys that every provider's table has. The fleet applies them; the provider need not."""

    include: Annotated[list[str], LIST, Effect.LIVE, MustAgree] = ["*"]
    exclude: Annotated[list[str], LIST, Effect.LIVE, MustAgree] = []
    dry_run: Annotated[bool, Effect.LIVE, MustAgree] = False
    interval: Annotated[Interval, Effect.LIVE] = 600


class Listing(NamedTuple):
    # By id, keys of the cluster's [[clusters]] table. They are kept in Redis as JSON, so none may be a secret.
    clusters: Mapping[str, Mapping[str, Any]]
    # Why some clusters may be lacking. While there is any, no cluster leaves.
    errors: Sequence[Text] = ()
    # With `ProviderSpec.reports_deletions`, the ids of the only clusters that leave.
    deleted: Collection[str] = ()
    # By id, what `status` should tell of a cluster, listed or not. Each is a phrase, such as "being created".
    notes: Mapping[str, Text] = {}


class ClusterProvider(Protocol):
    def list_clusters(self) -> Listing:
        """Called every `interval` on one thread of each watcher, and by commands. It may wait, with a timeout.

        A cluster that is no longer listed is no longer synced, and its records stay. After any exception the last
        listing stays in force, and `status` shows the text of a TargetError. See also `ProviderSpec.reports_deletions`.
        """
