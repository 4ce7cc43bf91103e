"""The frozen values that the parts of a fleet work from: a reader gets a ReaderSpec, and a sync or a plan a Route."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from bcs_sync.api import Cluster, Coverage, Key, KindTraits, Site, SourceSpec, Table, TargetSpec, kind_of
from bcs_sync.database.spec import DatabaseSpec
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.model.findings import Text
from bcs_sync.model.kinds import Precedence
from bcs_sync.model.objects import kind_of_scope
from bcs_sync.settings.plugins import AUTOSCALER, SOURCES, TARGETS, target_spec
from bcs_sync.settings.tables import Guard

Pair = tuple[str, str]  # a cluster's id and a target's name


class TablesByName(dict[str, Table]):
    """For `Site.table`. Unlike a function, it equals another that gives the same."""

    def __call__(self, name: str) -> Table | None:
        return self.get(name)


@dataclass(frozen=True)
class Installation:
    """What all clusters share."""

    redis_servers: RedisServers
    database: DatabaseSpec
    site: Site
    targets: tuple[str, ...]  # those that are set up
    # Where `up` notes the address of the embedded store, if that stands in for the one target.
    embedded_store: Path | None
    guard: Guard
    reconcile_interval: float
    records_history: bool
    show_fields: Sequence[str]

    @property
    def pausable(self) -> list[str]:
        """The targets, and the autoscaler, which is chosen and paused as one is."""
        return [*self.targets, *([AUTOSCALER] if self.site.table(AUTOSCALER) else [])]

    def target_spec(self, target: str) -> TargetSpec:
        return target_spec(target, self.site.table(target))

    def variant_of(self, target: str) -> str:
        """Its name, and after a dot whatever makes its records different ones: its API, or the embedded store."""
        if self.embedded_store:
            return f"{target}.embedded"
        table = self.site.table(target)
        return f"{target}.{table.api}" if table and TARGETS.load(target).variants else target

    def with_table(self, name: str, table: Table) -> Self:
        assert isinstance(self.site.table, TablesByName)
        return replace(self, site=replace(self.site, table=TablesByName(self.site.table | {name: table})))

    def reader(self, cluster: Cluster) -> "ReaderSpec":
        """With every target that takes the cluster."""
        named = (name for name in self.targets if cluster.targets is None or name in cluster.targets)
        return ReaderSpec(self, cluster, tuple(name for name in named if self.target_spec(name).accepts(cluster)))


@dataclass(frozen=True, eq=False)
class ReaderSpec:
    """One cluster, and the targets for which it is read."""

    installation: Installation
    cluster: Cluster
    targets: tuple[str, ...]

    @property
    def source(self) -> SourceSpec:
        return SOURCES.load(self.cluster.source)

    @cached_property
    def routes(self) -> Mapping[str, "Route"]:
        return {name: Route(self.installation, self.cluster, name) for name in self.targets}

    @cached_property
    def kinds(self) -> frozenset[str]:
        return kinds_in(self.routes.values())

    @property
    def interests(self) -> dict[str, frozenset[str]]:
        return {name: route.kinds for name, route in self.routes.items()}


@dataclass(frozen=True, eq=False)
class Route:
    """It leads from one cluster to one of its targets. All that is known of it here comes from the specs."""

    installation: Installation
    cluster: Cluster
    name: str  # the target's

    @property
    def pair(self) -> Pair:
        return self.cluster.id, self.name

    @property
    def redis_servers(self) -> RedisServers:
        return self.installation.redis_servers

    @property
    def table(self) -> Table | None:
        """None for the embedded store."""
        table: Table | None = self.installation.site.table(self.name)
        return table

    @property
    def source(self) -> SourceSpec:
        return SOURCES.load(self.cluster.source)

    @cached_property
    def spec(self) -> TargetSpec:
        return self.installation.target_spec(self.name)

    @property
    def variant(self) -> str:
        return self.installation.variant_of(self.name)

    @property
    def reader(self) -> ReaderSpec:
        """That of its cluster, which knows the other routes."""
        return self.installation.reader(self.cluster)

    @cached_property
    def kinds(self) -> frozenset[str]:
        """Those that the target takes from the source."""
        return frozenset((self.spec.kinds or self.source.kinds)(self.cluster))

    @cached_property
    def record_kinds(self) -> frozenset[str]:
        return self.kinds.union(self.spec.derived_kinds)

    @cached_property
    def precedence(self) -> Precedence:
        return Precedence(self.spec.winning_kind)

    @cached_property
    def traits(self) -> KindTraits:
        return self.source.traits

    @property
    def takes_log(self) -> bool:
        return not self.cluster.dry_run and self.spec.takes_log(self.cluster)

    def owns(self, address: Key) -> bool:
        return kind_of(address) in self.record_kinds and self.cluster.selects(address)

    def covered(self, coverage: Coverage) -> Coverage:
        """The source's coverage, extended to the kinds that only the target's records have.

        Such a record may come from objects of any namespace, so one that was not read puts the whole kind in doubt.
        """

        def extended(reasons: Mapping[str, Text]) -> dict[str, Text]:
            by_kind = {kind_of_scope(scope): reason for scope, reason in reasons.items()}
            pairs = ((kind, each) for kind, origins in self.spec.derived_kinds.items() for each in origins)
            return {**reasons, **{kind: by_kind[origin] for kind, origin in pairs if origin in by_kind}}

        return replace(
            coverage,
            incomplete=extended(coverage.incomplete),
            absent=extended(coverage.absent),
            passed_over=extended(coverage.passed_over),
        )


def with_kept_variant(target: str, table: Table, written: Iterable[str]) -> Table:
    """The table to use, given the variants of any target to which the fleet has written."""
    apis = {api for name, _, api in (each.partition(".") for each in written) if name == target}
    return keep(table, apis) if (keep := TARGETS.load(target).keep_variant) else table


def kinds_in(routes: Iterable[Route]) -> frozenset[str]:
    return frozenset().union(*(route.kinds for route in routes))


def by_cluster(routes: Iterable[Route]) -> list[ReaderSpec]:
    """Each with only those of its targets to which one of the routes leads."""
    grouped: dict[str, list[Route]] = {}
    for route in routes:
        grouped.setdefault(route.cluster.id, []).append(route)
    return [
        ReaderSpec(alike[0].installation, alike[0].cluster, tuple(route.name for route in alike))
        for alike in grouped.values()
    ]
