"""Asks the source, the ledger and the targets about one object. Any of them may be away."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from redis import RedisError

from bcs_sync.api import Cluster, Excerpt
from bcs_sync.api.errors import Unconvertible
from bcs_sync.api.target import Record
from bcs_sync.errors import SyncError
from bcs_sync.fleet.resolving import Fleet
from bcs_sync.fleet.routes import ReaderSpec, Route, by_cluster, kinds_in
from bcs_sync.fleet.sources import read_once
from bcs_sync.fleet.targets import OpenTarget, open_target
from bcs_sync.ledger.inspecting import Inspector, LoggedChange, Trace
from bcs_sync.model.findings import Finding, Text, text_of
from bcs_sync.model.keys import Key, kind_of, split_key
from bcs_sync.model.objects import reason_for
from bcs_sync.model.selection import Selection
from bcs_sync.report.fields import Field, differing_fields
from bcs_sync.report.observe import ClusterState, Observation, naming_redis_errors, observe
from bcs_sync.report.scope import Scope, Tell, each_cluster, fresh_roster
from bcs_sync.systems.kubernetes.selection import SelectingCluster

_MANY_CLUSTERS = 10


@dataclass
class InLedger:
    fleet: Observation
    state: ClusterState
    content: bytes | None
    change: LoggedChange | None
    moved: dict[str, Key]  # by target
    traces: dict[str, Trace]


@dataclass
class InTarget:
    address: Key
    desired: Record | None = None
    current: Record | None = None
    fields: list[Field] = field(default_factory=list)
    no_record_because: Text = ""
    unconvertible: Text | None = None
    is_unselected: bool = False
    error: Text | None = None


@dataclass
class Facts:
    cluster: Cluster
    key: Key
    content: bytes | None = None  # at the source
    source_error: Text | None = None
    left_out_by: Text = ""  # the rule of the selection
    ledger: InLedger | None = None
    ledger_error: Text | None = None
    targets: dict[str, InTarget] = field(default_factory=dict)
    peers: dict[Key, bytes] = field(default_factory=dict)  # those that may win its record

    @property
    def selected_content(self) -> bytes | None:
        return None if self.left_out_by else self.content

    @property
    def is_anywhere(self) -> bool:
        in_ledger = self.ledger and (self.ledger.content is not None or self.ledger.change)
        return bool(
            self.content is not None
            or in_ledger
            or any(each.current or each.is_unselected for each in self.targets.values())
        )


def gather(scope: Scope, selection: Selection, tell: Tell) -> list[Facts]:
    """For each cluster in which the object or a record of it exists."""
    scope = scope.under(fresh_roster(scope.fleet))
    selection = selection.among(kinds_in(routes := scope.routes()))
    key, servers = selection.as_key(), scope.redis_servers
    clusters = by_cluster(route for route in routes if kind_of(key) in route.kinds)
    with suppress(RedisError, SyncError):  # this spares reading every source
        clusters = [
            each for each in clusters if Inspector(servers, each.cluster.id).content(key) is not None
        ] or clusters
    every = each_cluster(
        clusters,
        lambda reader, told: _in_cluster(scope.fleet, reader, key, told),
        lambda news: tell(f"{news}; --cluster is quicker" if len(clusters) > _MANY_CLUSTERS else news),
    )
    if found := [facts for facts in every if facts.is_anywhere] or [facts for facts in every if facts.source_error]:
        return found
    neighbours = set[Key]().union(*each_cluster(clusters, lambda reader, _: _keys_of(reader, kind_of(key)), tell))
    if selection.name is None and any(map(selection.matches, neighbours)):
        raise SyncError(Finding("name-one-object", selection=str(selection)))
    raise selection.not_found(neighbours, where=every[0].cluster.id if len(every) == 1 else "any cluster")


def _keys_of(reader: ReaderSpec, kind: str) -> set[Key]:
    """Names to suggest: those in the ledger, or else some of the source's."""
    keys: set[Key] = set()
    with suppress(RedisError, SyncError):
        keys = Inspector(reader.installation.redis_servers, reader.cluster.id).known()
    with suppress(SyncError):
        keys = keys or set(read_once(reader, [kind], excerpt=Excerpt(is_sample=True)).objects)
    return {key for key in keys if kind_of(key) == kind}


def _in_cluster(fleet: Fleet, reader: ReaderSpec, key: Key, tell: Tell) -> Facts:
    cluster = reader.cluster
    facts, kind = Facts(cluster, key), kind_of(key)
    try:
        peers = {route.precedence.winning_peer(key) or key for route in reader.routes.values()}
        objects, coverage, *_ = read_once(
            replace(reader, cluster=_with_any_labels(cluster)),
            {kind, *map(kind_of, peers)},
            lambda n: tell(f"Reading {cluster.id}: {n:,}"),
            Excerpt(*split_key(key)[1:]),  # its peers have the same namespace and name
        )
        facts.peers = {each: objects[each] for each in peers if each in objects}
        facts.content = objects.get(key)
        if facts.content is None:
            facts.source_error = reason_for(key, {**coverage.passed_over, **coverage.incomplete})
    except SyncError as error:
        facts.source_error = text_of(error)
    if isinstance(cluster, SelectingCluster):
        facts.left_out_by = cluster.rule_against(key, facts.content)
    try:
        with naming_redis_errors(fleet.redis_servers):
            facts.ledger = _in_ledger(Scope(fleet, cluster.id), reader.targets, key)
    except SyncError as error:
        facts.ledger_error = text_of(error)
    for name, route in reader.routes.items():
        tell(f"Asking {name}")
        facts.targets[name] = _in_target(route, facts)
    return facts


def _with_any_labels(cluster: Cluster) -> Cluster:
    """So that an object which a selector leaves out is seen to exist."""
    return cluster.model_copy(update={"label_selectors": {}}) if isinstance(cluster, SelectingCluster) else cluster


def _in_ledger(scope: Scope, names: Sequence[str], key: Key) -> InLedger:
    fleet = observe(scope)
    if not fleet.clusters:
        raise SyncError(next(iter(fleet.errors.values()), Finding("cluster-unheard-of")))
    [state] = fleet.clusters
    ledger = Inspector(scope.redis_servers, state.cluster.id)
    moved = {name: ledger.address_of(name, key) for name in names}

    def trace(name: str, address: Key) -> Trace:
        return ledger.trace(name, address, one_shard=scope.installation.target_spec(name).one_shard)

    traces = {name: trace(name, address) for name, address in moved.items()}
    # An object that names another record waits first under its own key, and then under that one.
    traces |= {name: own for name in names if (own := trace(name, key)).due or own.failure}
    _, changes = ledger.changes(1, [key])
    return InLedger(fleet, state, ledger.content(key), next(iter(changes), None), moved, traces)


def _in_target(route: Route, facts: Facts) -> InTarget:
    ledger = facts.ledger
    found = InTarget(ledger.moved[route.name] if ledger else facts.key)
    content = ledger.content if facts.source_error and ledger else facts.selected_content
    try:
        target = open_target(route)
        try:
            if content is not None:
                record = _winning_record(target, facts, content)
                found.desired = None if record.body is None else record
                found.address = record.address
                found.no_record_because = record.because
        except Unconvertible as error:
            found.unconvertible, found.address = text_of(error), error.address or found.address
        found.current = target.read(found.address)
        is_left = content is None and found.current and not target.selects(found.current)
        found.is_unselected = bool(is_left) or not facts.cluster.selects(facts.key)
        # If the ledger still has it, it has only just left, and its record is to go.
        if facts.left_out_by and not (ledger and ledger.content is not None):
            found.is_unselected = True
    except SyncError as error:
        found.error = text_of(error)
    if found.current and found.desired and not found.desired.is_met_by(found.current.digest):
        found.fields = differing_fields(target, found.current, found.desired)
    return found


def _winning_record(target: OpenTarget, facts: Facts, content: bytes) -> Record:
    """The object's own, unless a peer takes its address. Raises Unconvertible."""
    own = {kind_of(facts.key): [(facts.key, content)]}
    convert = target.converter(target.read_context(lambda kind: own.get(kind, ())))
    record = convert(facts.key, content)
    peers = {key: convert(key, its) for key, its in facts.peers.items() if target.precedence.is_winning(key)}
    candidates = {key: its for key, its in peers.items() if its.address == record.address}
    candidates[facts.key] = record
    return candidates[target.precedence.ranked(record.address, candidates)[0]]
