"""Compiles the settings, the providers' listings and the clusters' memories into a Fleet. Pure."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from types import MappingProxyType
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from bcs_sync.api import Cluster, ProviderTable, Site, Table
from bcs_sync.api.table import cause_of
from bcs_sync.database.memory import BLANK, ClusterMemory
from bcs_sync.errors import SyncError
from bcs_sync.fleet.routes import Installation, Pair, ReaderSpec, Route, TablesByName, with_kept_variant
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.logs import describe_fault
from bcs_sync.model.findings import Finding, Text, text_of
from bcs_sync.model.selection import is_one_id, matching, unknown_cluster
from bcs_sync.model.words import suggestion
from bcs_sync.settings.clusters import cluster_type, inherited, keys_of
from bcs_sync.settings.plugins import AUTOSCALER, PROVIDERS
from bcs_sync.settings.whole import Settings

_Keys = Mapping[str, Any]
# By provider, once it has answered, and then by the cluster's id.
Listings = Mapping[str, Mapping[str, _Keys]]
_NONE: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True, eq=False)
class Fleet:
    settings: Settings  # as the files have them
    installation: Installation
    readers: Mapping[str, ReaderSpec]  # by id. One without targets is not started.
    refused: Mapping[str, Finding]  # by id. Such a cluster is not synced, but has not left either.
    unlisted: Collection[str]  # the providers that have yet to answer

    @cached_property
    def routes(self) -> Mapping[Pair, Route]:
        return {route.pair: route for reader in self.readers.values() for route in reader.routes.values()}

    @property
    def redis_servers(self) -> RedisServers:
        return self.installation.redis_servers

    @property
    def ids(self) -> list[str]:
        return [*self.readers, *self.refused]

    def on(self, installation: Installation) -> "Fleet":
        """For a command that knows better than its settings what is running."""
        readers = {name: replace(each, installation=installation) for name, each in self.readers.items()}
        return replace(self, installation=installation, readers=readers)

    def reader(self, cluster: str) -> ReaderSpec:
        """By an id as an operator types it."""
        for name in self.ids:
            if name.lower() == cluster.strip().lower():
                if name in self.refused:
                    raise SyncError(self.refused[name])
                return self.readers[name]
        raise unknown_cluster(cluster, self.ids)

    def select(self, cluster: str | None = None, target: str | None = None) -> list[Route]:
        """`cluster` may be a pattern. Raises SyncError for a name that is unknown."""
        routes = [route for reader in self._matching(cluster) for route in reader.routes.values()]
        if target is None:
            return routes
        wanted = target.strip().lower()
        if (chosen := [route for route in routes if route.name == wanted]) or self.autoscaled(cluster, target):
            return chosen
        in_use = sorted({route.name for route in routes} | {AUTOSCALER for _ in self.autoscaled(cluster)})
        hint = suggestion(wanted, in_use) if in_use else Finding("syncs-to-none")
        raise SyncError(Finding("unknown-target", owner=cluster or "this fleet", name=repr(target), hint=hint))

    def autoscaled(self, cluster: str | None = None, target: str | None = None) -> list[ReaderSpec]:
        if not self.installation.site.table(AUTOSCALER) or (target or AUTOSCALER).strip().lower() != AUTOSCALER:
            return []
        return [
            each
            for each in self._matching(cluster)
            if each.source.autoscaler and (each.cluster.targets is None or AUTOSCALER in each.cluster.targets)
        ]

    def _matching(self, pattern: str | None) -> Collection[ReaderSpec]:
        if pattern is None:
            return self.readers.values()
        if is_one_id(pattern):
            return [self.reader(pattern)]
        chosen = matching(pattern, self.ids)
        return [reader for name, reader in self.readers.items() if name in chosen]


def resolve(
    settings: Settings,
    listings: Listings = _NONE,
    memories: Mapping[str, ClusterMemory] = _NONE,
    *,
    previous: Fleet | None = None,
) -> Fleet:
    """Whatever equals its counterpart in `previous` is taken from there, so that what is cached for it stays."""
    installation = _installation(settings, {variant for memory in memories.values() for variant in memory.written_to})
    known: Mapping[str, ReaderSpec] = {}
    if previous and previous.installation == installation:
        installation, known = previous.installation, previous.readers
    readers: dict[str, ReaderSpec] = {}
    refused = {
        name: Finding("cluster-refused.written", name, cause=why) for name, why in settings.broken_clusters.items()
    }

    def add(cluster: Cluster) -> None:
        cluster = _with_memory(cluster, memories.get(cluster.id, BLANK))
        same = known.get(cluster.id)
        is_same = same and same.cluster == cluster and same.cluster.model_fields_set == cluster.model_fields_set
        readers[cluster.id] = same if same and is_same else _tried(installation.reader(cluster))

    for cluster in settings.clusters:
        try:
            add(_completed(cluster, settings, listings))
        except Exception as error:
            refused[cluster.id] = Finding("cluster-refused.written", cluster.id, cause=_cause(error))
    for provider, name, keys in _only_listed(settings, listings):
        try:
            add(_listed_cluster(settings, provider, name, keys))
        except Exception as error:
            title, cause = title_of(provider), _cause(error)
            refused[name] = Finding(
                "cluster-refused.listed", name, title=title, provider=provider, name=repr(name[:128]), cause=cause
            )
    unlisted = [name for name in settings.providers if name not in listings]
    return Fleet(settings, installation, readers, refused, unlisted)


def title_of(provider: str) -> str:
    return PROVIDERS.load(provider).title or provider


def is_wanted(table: ProviderTable, name: str) -> bool:
    def matches(patterns: list[str]) -> bool:
        return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)

    return matches(table.include) and not matches(table.exclude)


def _installation(settings: Settings, variants: Collection[str]) -> Installation:
    tables = TablesByName({name: value for name, value in settings if isinstance(value, Table)})
    for name in tables.keys() & settings.target_names:
        tables[name] = with_kept_variant(name, tables[name], variants)
    return Installation(
        redis_servers=settings.redis_servers,
        database=settings.database,
        site=Site(
            ZoneInfo(settings.timezone), settings.bcs_zookeeper, settings.zookeeper_auth, settings.zookeeper_tls, tables
        ),
        targets=tuple(settings.target_names),
        embedded_store=settings.state_dir if settings.uses_embedded_store else None,
        guard=settings.guard,
        reconcile_interval=settings.reconcile_interval,
        records_history=settings.history.record_objects,
        show_fields=settings.show_fields,
    )


def _tried(reader: ReaderSpec) -> ReaderSpec:
    """Asks the plugins now, so that one that raises for this cluster cannot stop a role that serves others too."""
    for route in reader.routes.values():
        _ = route.kinds, route.takes_log
    return reader


def _cause(error: Exception) -> Text:
    if isinstance(error, ValidationError):
        place, cause = (details := error.errors()[0])["loc"], cause_of(details)
        return Finding("settings-error", place=place[0], error=cause) if place else cause
    return text_of(error) if isinstance(error, SyncError) else Finding("plugin-raised", fault=describe_fault(error))


def _with_memory(cluster: Cluster, memory: ClusterMemory) -> Cluster:
    if memory.found_kinds:
        cluster = cluster.with_found_kinds(memory.found_kinds)
    former = sorted({*cluster.former_biz_ids, *memory.businesses}.difference([cluster.biz_id]))
    return cluster if former == cluster.former_biz_ids else cluster.model_copy(update={"former_biz_ids": former})


def _completed(cluster: Cluster, settings: Settings, listings: Listings) -> Cluster:
    """A cluster of the settings, with the keys that it leaves to a provider."""
    providers = settings.providers
    for provider, table in providers.items():
        if not is_wanted(table, cluster.id):
            continue
        if provider not in listings:
            cluster = cluster.awaiting_listing()
        elif listed := listings[provider].get(cluster.id):
            keys = (key for key in PROVIDERS.load(provider).completes if key in listed)
            given = {key: _own_over(getattr(cluster, key, None), listed[key]) for key in keys}
            cluster = cluster.model_copy(update=given)
    # A default for such a key waits for the answers, or pods would go to another business first.
    if not (settings.defaults and providers and providers.keys() <= listings.keys()):
        return cluster
    left = {key for provider in providers for key in PROVIDERS.load(provider).completes}
    lacking = (left & settings.defaults.keys() & keys_of(cluster.source)) - cluster.model_fields_set
    return cluster.model_copy(update={key: settings.defaults[key] for key in lacking})


def _own_over(own: Any, listed: Any) -> Any:
    return listed | own if isinstance(own, dict) and isinstance(listed, dict) else own or listed


def _only_listed(settings: Settings, listings: Listings) -> Iterator[tuple[str, str, _Keys]]:
    """The clusters without a [[clusters]] table. Of two providers that list one id, the first by name counts."""
    named = {name.lower() for name in (*(each.id for each in settings.clusters), *settings.broken_clusters)}
    for provider, table in settings.providers.items():
        for name, keys in sorted(listings.get(provider, {}).items()):
            if name.lower() not in named and is_wanted(table, name):
                named.add(name.lower())
                yield provider, name, keys


def _listed_cluster(settings: Settings, provider: str, name: str, listed: _Keys) -> Cluster:
    table = settings.providers[provider]
    keys = {**listed, **PROVIDERS.load(provider).cluster_keys(table, name), "id": name, "dry_run": table.dry_run}
    if "dry_run" not in table.model_fields_set:
        keys["dry_run"] = settings.defaults.get("dry_run", table.dry_run)
    keys |= inherited(settings.defaults, keys)
    return cluster_type(str(keys.get("source"))).model_validate(keys)
