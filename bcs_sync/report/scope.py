"""What a command is about: the clusters and targets that its options name, among those that there are now."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from bcs_sync.api import Cluster
from bcs_sync.errors import SyncError
from bcs_sync.fleet import providers, task_names
from bcs_sync.fleet.memory_store import memory_store
from bcs_sync.fleet.resolving import Fleet, resolve, title_of
from bcs_sync.fleet.roster import Roster, fleet_of, load_roster
from bcs_sync.fleet.routes import Installation, ReaderSpec, Route
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.model.findings import Finding, Text
from bcs_sync.model.selection import cluster_matches, parts_of
from bcs_sync.settings.live import live_settings
from bcs_sync.settings.plugins import PROVIDERS
from bcs_sync.settings.whole import Settings

Tell = Callable[[str], None]  # takes a line of progress, for whoever waits
_Result = TypeVar("_Result")

_CLUSTERS_AT_ONCE = 4


@dataclass(frozen=True)
class Scope:
    fleet: Fleet
    cluster: str | None = None  # or a pattern
    target: str | None = None

    def __post_init__(self) -> None:
        self.routes()

    @property
    def settings(self) -> Settings:
        return self.fleet.settings

    @property
    def installation(self) -> Installation:
        return self.fleet.installation

    @property
    def redis_servers(self) -> RedisServers:
        return self.fleet.redis_servers

    def under(self, roster: Roster) -> Self:
        return replace(self, fleet=fleet_of(self.settings, roster, first=self.fleet))

    def covers(self, cluster: str) -> bool:
        return self.cluster is None or cluster_matches(self.cluster, cluster)

    def awaited(self) -> list[str]:
        """The providers that have yet to say something that this scope depends on."""
        return [name for name in self.fleet.unlisted if self._needs(name)]

    def _needs(self, provider: str) -> bool:
        spec = PROVIDERS.load(provider)
        if self.target and self.target.strip().lower() not in (spec.targets or self.installation.targets):
            return False
        if not self.cluster:
            return True
        complete = (each for each in self.settings.clusters if all(getattr(each, key, None) for key in spec.completes))
        return not {each.id.lower() for each in complete}.issuperset(parts_of(self.cluster.lower()))

    def refusals(self) -> list[Finding]:
        return [refusal for name, refusal in self.fleet.refused.items() if self.covers(name)]

    def routes(self) -> list[Route]:
        """Raises SyncError for a name that is unknown, and that no provider will bring either."""
        try:
            return self.fleet.select(self.cluster, self.target)
        except SyncError:
            if not self.awaited():
                raise
        target = (self.target or "").strip().lower()
        return [each for each in self.fleet.select() if self.covers(each.cluster.id) and target in ("", each.name)]

    def live_routes(self) -> list[Route]:
        """As the running fleet has them."""
        live = self.under(load_roster(self.redis_servers))
        if not (routes := live.routes()) and (awaited := live.awaited()):
            raise SyncError(Finding("provider-awaited", provider=title_of(awaited[0])))
        return routes

    def autoscaled(self) -> list[Cluster]:
        return [each.cluster for each in self.fleet.autoscaled(None, self.target) if self.covers(each.cluster.id)]

    def targets(self) -> list[str]:
        """Those that are in use, or that a discovered cluster will use."""
        discovered = [
            name
            for provider in self.awaited()
            for name in PROVIDERS.load(provider).targets or self.installation.targets
            if name == (self.target or name).strip().lower()
        ]
        return list(dict.fromkeys([*(route.name for route in self.routes()), *discovered]))


class LiveScope:
    """The same scope, under the settings that this process has now."""

    def __init__(self, first: Scope) -> None:
        self._scope, self._tried = first, first.settings

    def __call__(self) -> Scope:
        if (settings := live_settings().current) is not self._tried:
            self._tried = settings
            with suppress(SyncError):  # its one cluster has been removed, and is then shown as unread
                self._scope = replace(self._scope, fleet=resolve(settings))
        return self._scope


def fresh_roster(fleet: Fleet) -> Roster:
    """For commands that need no fleet. They ask the providers themselves."""
    roster = memory_store(fleet.installation).last_known()
    for provider, table in fleet.settings.providers.items():
        roster = roster.with_answer(provider, providers.ask(provider, table, roster.answer_of(provider)))
    return roster


def provider_errors(fleet: Fleet, roster: Roster) -> dict[str, Text]:
    """By the provider's title."""
    return {title_of(name): error for name in fleet.settings.providers if (error := roster.answer_of(name).error)}


def pools(scope: Scope) -> list[str]:
    autoscale = [task_names.AUTOSCALE] if scope.autoscaled() else []
    return [*scope.targets(), *autoscale, task_names.CONTROL]


def each_cluster(
    clusters: Sequence[ReaderSpec], work: Callable[[ReaderSpec, Tell], _Result], tell: Tell
) -> list[_Result]:
    done: list[str] = []

    def tell_with_count(news: str) -> None:
        tell(f"{len(done):,} of {len(clusters):,} clusters done. {news}" if len(clusters) > 1 else news)

    def run(each: ReaderSpec) -> _Result:
        result = work(each, tell_with_count)
        done.append(each.cluster.id)
        return result

    with ThreadPoolExecutor(_CLUSTERS_AT_ONCE) as pool:
        return list(pool.map(run, clusters))
