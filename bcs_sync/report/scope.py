"""What a command is about: the clusters and targets that its options name, among those that there are now."""

from dataclasses import dataclass

from bcs_sync.errors import SyncError
from bcs_sync.fleet import roster_store, task_names
from bcs_sync.fleet.roster_store import Roster
from bcs_sync.settings import Cluster, Settings

Pairs = list[tuple[Cluster, str]]


@dataclass(frozen=True)
class Scope:
    settings: Settings
    cluster: str | None = None
    target: str | None = None

    def __post_init__(self) -> None:
        self.pairs(Roster())

    def covers(self, cluster: str) -> bool:
        return self.cluster is None or self.cluster.strip().lower() == cluster.lower()

    def awaits_paas(self, roster: Roster) -> bool:
        """True while paas-cc has yet to say something that this scope depends on."""
        if not self.settings.paas or roster.listed is not None or (self.target or "cmdb").strip().lower() != "cmdb":
            return False
        return not self.cluster or not any(self.covers(each.id) and each.biz_id for each in self.settings.clusters)

    def pairs(self, roster: Roster) -> Pairs:
        """Raises SyncError for a name that is unknown, and that paas-cc will not bring either."""
        try:
            return roster.apply(self.settings).select(self.cluster, self.target)
        except SyncError:
            if self.awaits_paas(roster):
                return []
            raise

    def live_pairs(self) -> Pairs:
        """As the running fleet has them."""
        roster = roster_store.load(self.settings) or Roster()
        if not (pairs := self.pairs(roster)) and self.awaits_paas(roster):
            raise SyncError("paas-cc has not listed the clusters yet; see `bcs-sync status`")
        return pairs

    def autoscaled(self) -> list[Cluster]:
        return [each for each in self.settings.autoscaled(None, self.target) if self.covers(each.id)]

    def targets(self) -> list[str]:
        """Those that are in use, or that a discovered cluster will use."""
        discovered = ["cmdb"] if self.awaits_paas(Roster()) else []
        return list(dict.fromkeys([*(name for _, name in self.pairs(Roster())), *discovered]))


def by_cluster(pairs: Pairs) -> list[tuple[Cluster, list[str]]]:
    grouped: dict[str, tuple[Cluster, list[str]]] = {}
    for cluster, name in pairs:
        grouped.setdefault(cluster.id, (cluster, []))[1].append(name)
    return list(grouped.values())


def fresh_roster(settings: Settings) -> Roster:
    """For commands that need no fleet. They ask paas-cc themselves."""
    roster = roster_store.last_known(settings)
    return roster.with_answer(*roster_store.ask_paas(settings.paas)) if settings.paas else roster


def pools(scope: Scope) -> list[str]:
    autoscale = [task_names.AUTOSCALE] if scope.autoscaled() else []
    return [*scope.targets(), *autoscale, task_names.CONTROL]
