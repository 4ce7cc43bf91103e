"""One look at the fleet, through Redis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from redis import RedisError

from bcs_sync import _presence, _redis
from bcs_sync._ledger.reading import LedgerView, SourceState, TargetState
from bcs_sync.errors import SyncError
from bcs_sync.settings import Cluster, Settings

Pairs = Sequence[tuple[Cluster, str]]


@dataclass(frozen=True)
class ClusterState:
    cluster: Cluster
    source: SourceState
    targets: dict[str, TargetState]


@dataclass(frozen=True)
class Observation:
    clusters: list[ClusterState]
    processes: list[_presence.Process]

    def unfinished(self, read_since: Mapping[str, int] = {}) -> list[str]:
        """What stands between the fleet and rest. Parked keys and held deletions do not."""
        found = []
        for each in self.clusters:
            cluster, source = each.cluster.id, each.source
            if not source.is_read_since(read_since.get(cluster, 0)) or (source.coverage and source.coverage.incomplete):
                found.append(f"{cluster}: the source has not been read in full")
            for name, target in each.targets.items():
                if not target.planned or target.plan_due:
                    found.append(f"{cluster} {name}: a plan is due")
                if target.pending:
                    found.append(f"{cluster} {name}: {target.pending:,} pending")
        return found


def by_cluster(pairs: Pairs) -> list[tuple[Cluster, list[str]]]:
    grouped: dict[str, tuple[Cluster, list[str]]] = {}
    for cluster, name in pairs:
        grouped.setdefault(cluster.id, (cluster, []))[1].append(name)
    return list(grouped.values())


def observe(settings: Settings, pairs: Pairs) -> Observation:
    try:
        clusters = []
        for cluster, names in by_cluster(pairs):
            view = LedgerView(settings, cluster.id)
            clusters.append(ClusterState(cluster, view.source(), {name: view.target(name) for name in names}))
        return Observation(clusters, _presence.living(_redis.connect(settings)))
    except RedisError as error:
        raise SyncError(_redis.describe_error(settings, error)) from None
