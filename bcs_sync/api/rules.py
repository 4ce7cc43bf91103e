"""What a system adds to the settings: tables, keys of every cluster, and rules that span several tables."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from bcs_sync.api.cluster import Cluster
from bcs_sync.api.specs import SourceSpec, TargetSpec
from bcs_sync.api.table import Table
from bcs_sync.model.findings import Finding, Text

# The places of settings, such as "cmdb.tls", each with the reason why it has no effect.
Idle = Iterator[tuple[str, Text]]


class Tables(Protocol):
    """The settings, as a rule sees them."""

    def table(self, name: str) -> Any:
        """Any table or key of the top level. None if it is not there."""

    @property
    def providers(self) -> Collection[str]: ...

    @property
    def uses_embedded_store(self) -> bool: ...


class ClusterUse(NamedTuple):
    """What the fleet does with one cluster. A dry run counts as a real one, which it is soon to become."""

    cluster: Any  # with the keys of every system
    place: str  # where it is written. Empty for one that a provider may list
    source: SourceSpec
    targets: Mapping[str, TargetSpec]
    is_autoscaled: bool

    def kinds(self) -> set[str]:
        """Those that its targets take."""
        return {kind for spec in self.targets.values() for kind in (spec.kinds or self.source.kinds)(self.cluster)}


class IdleRules:
    """Finds the settings that are given, but have no effect with the others. `check` and `status` name them."""

    def __init__(self, settings: Tables) -> None:
        self.settings = settings

    def of_cluster(self, use: ClusterUse) -> Idle:
        """Its places lie within the cluster's table. The same rules serve [defaults]."""
        yield from ()

    def of_tables(self, uses: Sequence[ClusterUse]) -> Idle:
        yield from ()

    def of_found_kinds(self, clusters: Sequence[Any]) -> Iterator[Text]:
        """Whole sentences, on what shows only once these clusters have been read."""
        yield from ()


@dataclass(frozen=True, kw_only=True)
class SettingsSpec:
    """Every command imports it. Its entry point has the name of the system's source or target, if there is one."""

    # Those of no target or provider. Where the file lacks one, it has its defaults.
    tables: Mapping[str, type[Table]] = field(default_factory=dict)
    # Likewise, but where the file lacks one, it is None.
    optional_tables: Mapping[str, type[Table]] = field(default_factory=dict)
    # A subclass whose keys any cluster may have. [defaults] gives a source's keys only to that source's clusters.
    cluster: type[Cluster] = Cluster
    # Keys that [defaults] cannot have, each with the reason.
    unique_keys: Mapping[str, str] = field(default_factory=dict)
    # Given a cluster's own keys, and those with the defaults: whether they lead to this source without naming it.
    implies_source: Callable[[Mapping[str, Any], Mapping[str, Any]], bool] = lambda own, keys: False
    # The keys of a cluster of this source. The idle rules take it for one that a provider may list.
    sample_cluster: Mapping[str, Any] | None = None
    # It raises a ValueError that starts with the place, if the tables and the clusters do not go together.
    check: Callable[[Tables, Sequence[ClusterUse]], None] = lambda settings, uses: None
    # The class, or "module:Class".
    idle: str | type[IdleRules] = IdleRules
    # Kinds whose secrets can be told by the names of their fields. Of any other kind, few values are ever shown.
    known_kinds: Collection[str] = ()
    # By kind, fields at the top of a record that are never secret. "name[]" stands for a list's items.
    open_fields: Mapping[str, Collection[str]] = field(default_factory=dict)
    # The lowest comes first, among rules and among targets.
    rank: int = 100


def given(table: Any, place: str, keys: Iterable[str], why: Text) -> Idle:
    """Those of `keys` that are written in `table`, which stands at `place` and may be None."""
    for key in keys:
        if table and key in table.model_fields_set and getattr(table, key) not in (None, [], {}):
            yield f"{place}.{key}".lstrip("."), why


def tls_without_https(table: Table, place: str, urls: Iterable[str]) -> Idle:
    if not any(url.startswith("https:") for url in urls):
        yield from given(table, place, ["tls"], Finding("idle-no-https"))
