"""The state of the fleet at one moment, as Redis has it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from redis import RedisError

from bcs_sync.api import Cluster
from bcs_sync.api.autoscaler import ScalingState
from bcs_sync.audit import queue
from bcs_sync.database import recorder_state
from bcs_sync.errors import SyncError
from bcs_sync.fleet import notifying, presence, reloading
from bcs_sync.fleet.memory_store import memory_store
from bcs_sync.fleet.roster import Roster, load_roster
from bcs_sync.fleet.routes import by_cluster
from bcs_sync.ledger import clock, redis_client
from bcs_sync.ledger.reading import SourceState, TargetState, read_states
from bcs_sync.ledger.redis_cluster import SlotMoving
from bcs_sync.ledger.scaling import ScalingLedger
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.model.findings import Finding, Text, text_of
from bcs_sync.report.scope import Scope


@dataclass(frozen=True)
class ClusterState:
    cluster: Cluster
    source: SourceState
    targets: dict[str, TargetState]


@dataclass(frozen=True)
class Observation:
    scope: Scope
    roster: Roster = field(default_factory=Roster)
    clusters: list[ClusterState] = field(default_factory=list)
    processes: list[presence.Process] = field(default_factory=list)
    scaling: dict[str, ScalingState] = field(default_factory=dict)  # by cluster
    errors: dict[str, Text] = field(default_factory=dict)  # by cluster, for those whose ledger cannot be read
    notices: list[reloading.Notice] = field(default_factory=list)
    recorder: recorder_state.RecorderState = field(default_factory=recorder_state.RecorderState)
    refused_file: str = ""  # of a control worker that does not share the fleet's database
    waiting_entries: int = 0  # of the audit log
    receiver_problems: list[Finding] | None = None  # None while nobody sends notifications


@contextmanager
def naming_redis_errors(servers: RedisServers) -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        raise SyncError(redis_client.describe_error(servers, error)) from None


def observe(scope: Scope) -> Observation:
    servers = scope.redis_servers
    with naming_redis_errors(servers):
        broker = redis_client.connect(servers)
        processes, notices = presence.living(broker), reloading.notices(broker)
        if not ((roster := load_roster(servers)).is_whole or processes):
            roster = roster.merged(memory_store(scope.installation).last_known(), round(clock.now(servers) * 1000))
        scope = scope.under(roster)
        running = {each.shards for each in processes}
        if len(running) == 1 and any(each.error or "shards" in each.needs_restart for each in notices):
            servers = replace(servers, shards=running.pop())  # or every queue would seem unserved
            scope = replace(scope, fleet=scope.fleet.on(replace(scope.installation, redis_servers=servers)))
        clusters, errors = [], {}
        readers = by_cluster(scope.routes())
        states = read_states(servers, {each.cluster.id: each.targets for each in readers})
        for cluster in (each.cluster for each in readers):
            try:
                clusters.append(ClusterState(cluster, *states[cluster.id]()))
            except SyncError as error:
                errors[cluster.id] = text_of(error)
            except SlotMoving as error:
                errors[cluster.id] = Finding(
                    "in-cluster", cluster.id, finding=redis_client.describe_error(servers, error)
                )
        scaling = {each.id: ScalingLedger(servers, each.id).state() for each in scope.autoscaled()}
        return Observation(
            scope=scope,
            roster=roster,
            clusters=clusters,
            processes=processes,
            scaling=scaling,
            errors=errors,
            notices=notices,
            recorder=recorder_state.load(broker),
            refused_file=recorder_state.refused(broker),
            waiting_entries=queue.count(servers),
            receiver_problems=notifying.receivers(broker),
        )
