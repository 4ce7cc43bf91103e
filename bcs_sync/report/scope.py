"""What a command is about: the clusters and targets that its options name, among those that there are now."""

from contextlib import suppress
from dataclasses import dataclass, replace

from bcs_sync.errors import SyncError
from bcs_sync.fleet import providers, roster_store, task_names
from bcs_sync.fleet.roster import Roster
from bcs_sync.model.cluster_patterns import matches, parts_of
from bcs_sync.settings import Cluster, Settings
from bcs_sync.settings.live import live_settings
from bcs_sync.settings.plugins import PROVIDERS

Pairs = list[tuple[Cluster, str]]


@dataclass(frozen=True)
class Scope:
    settings: Settings
    cluster: str | None = None  # or a pattern
    target: str | None = None

    def __post_init__(self) -> None:
        self.pairs(Roster())

    def covers(self, cluster: str) -> bool:
        return self.cluster is None or matches(self.cluster, cluster)

    def awaited(self, roster: Roster) -> list[str]:
        """The providers that have yet to say something that this scope depends on."""
        return [
            name for name in self.settings.providers if roster.answer_of(name).clusters is None and self._needs(name)
        ]

    def _needs(self, provider: str) -> bool:
        spec = PROVIDERS.load(provider)
        if self.target and self.target.strip().lower() not in (spec.targets or self.settings.target_names):
            return False
        if not self.cluster:
            return True
        complete = (each for each in self.settings.clusters if all(getattr(each, key, None) for key in spec.completes))
        return not {each.id.lower() for each in complete}.issuperset(parts_of(self.cluster.lower()))

    def waiting_reasons(self, roster: Roster) -> list[str]:
        return [f"{providers.title_of(name)} has not listed the clusters yet" for name in self.awaited(roster)]

    def pairs(self, roster: Roster) -> Pairs:
        """Raises SyncError for a name that is unknown, and that no provider will bring either."""
        settings = roster.apply(self.settings)
        try:
            return settings.select(self.cluster, self.target)
        except SyncError:
            if not self.awaited(roster):
                raise
        target = (self.target or "").strip().lower()
        return [(each, name) for each, name in settings.select() if self.covers(each.id) and target in ("", name)]

    def live_pairs(self) -> Pairs:
        """As the running fleet has them."""
        roster = roster_store.load(self.settings) or Roster()
        if not (pairs := self.pairs(roster)) and (reasons := self.waiting_reasons(roster)):
            raise SyncError(f"{reasons[0]}; see `bcs-sync status`")
        return pairs

    def autoscaled(self) -> list[Cluster]:
        return [each for each in self.settings.autoscaled(None, self.target) if self.covers(each.id)]

    def targets(self) -> list[str]:
        """Those that are in use, or that a discovered cluster will use."""
        discovered = [
            name
            for provider in self.awaited(Roster())
            for name in PROVIDERS.load(provider).targets or self.settings.target_names
            if name == (self.target or name).strip().lower()
        ]
        return list(dict.fromkeys([*(name for _, name in self.pairs(Roster())), *discovered]))


class LiveScope:
    """The same scope, under the settings that this process has now."""

    def __init__(self, first: Scope) -> None:
        self._scope, self._tried = first, first.settings

    def __call__(self) -> Scope:
        if (settings := live_settings().current) is not self._tried:
            self._tried = settings
            with suppress(SyncError):  # its one cluster has been removed, and is then shown as unread
                self._scope = replace(self._scope, settings=settings)
        return self._scope


def by_cluster(pairs: Pairs) -> list[tuple[Cluster, list[str]]]:
    grouped: dict[str, tuple[Cluster, list[str]]] = {}
    for cluster, name in pairs:
        grouped.setdefault(cluster.id, (cluster, []))[1].append(name)
    return list(grouped.values())


def fresh_roster(settings: Settings) -> Roster:
    """For commands that need no fleet. They ask the providers themselves."""
    roster = roster_store.last_known(settings)
    for provider, table in settings.providers.items():
        roster = roster.with_answer(provider, providers.ask(provider, table, roster.answer_of(provider)))
    return roster


def provider_errors(settings: Settings, roster: Roster) -> dict[str, str]:
    """By the provider's title."""
    return {providers.title_of(name): error for name in settings.providers if (error := roster.answer_of(name).error)}


def pools(scope: Scope) -> list[str]:
    autoscale = [task_names.AUTOSCALE] if scope.autoscaled() else []
    return [*scope.targets(), *autoscale, task_names.CONTROL]
