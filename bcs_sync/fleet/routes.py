"""A route leads from one cluster to one of its targets. All that is known of it here comes from the specs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from bcs_sync.api import Coverage, Key, KindTraits, TargetSpec, kind_of
from bcs_sync.model.kinds import Precedence
from bcs_sync.model.objects import kind_of_scope
from bcs_sync.settings import Cluster, Settings
from bcs_sync.settings.plugins import SOURCES


@dataclass(frozen=True, eq=False)
class Route:
    settings: Settings
    cluster: Cluster
    name: str  # the target's

    @cached_property
    def spec(self) -> TargetSpec:
        return self.settings.target_spec(self.name)

    @cached_property
    def kinds(self) -> frozenset[str]:
        """Those that the target takes from the source."""
        return frozenset((self.spec.kinds or SOURCES.load(self.cluster.source).kinds)(self.cluster))

    @cached_property
    def record_kinds(self) -> frozenset[str]:
        return self.kinds.union(self.spec.derived_kinds)

    @cached_property
    def precedence(self) -> Precedence:
        return Precedence(self.spec.winning_kind)

    @cached_property
    def traits(self) -> KindTraits:
        return traits_of(self.cluster)

    @property
    def takes_log(self) -> bool:
        return not self.cluster.dry_run and self.spec.takes_log(self.cluster)

    def owns(self, address: Key) -> bool:
        return kind_of(address) in self.record_kinds and self.cluster.selects(address)

    def covered(self, coverage: Coverage) -> Coverage:
        """The source's coverage, extended to the kinds that only the target's records have.

        Such a record may come from objects of any namespace, so one that was not read puts the whole kind in doubt.
        """

        def extended(reasons: Mapping[str, str]) -> dict[str, str]:
            by_kind = {kind_of_scope(scope): reason for scope, reason in reasons.items()}
            pairs = ((kind, each) for kind, origins in self.spec.derived_kinds.items() for each in origins)
            return {**reasons, **{kind: by_kind[origin] for kind, origin in pairs if origin in by_kind}}

        return replace(
            coverage,
            incomplete=extended(coverage.incomplete),
            absent=extended(coverage.absent),
            passed_over=extended(coverage.passed_over),
        )


def traits_of(cluster: Cluster) -> KindTraits:
    return SOURCES.load(cluster.source).traits


def kinds_in(settings: Settings, pairs: Iterable[tuple[Cluster, str]]) -> set[str]:
    return {kind for cluster, name in pairs for kind in Route(settings, cluster, name).kinds}
