"""The state of a cluster and its targets, for commands and for tasks that wait."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import orjson

from bcs_sync.ledger import redis_client
from bcs_sync.ledger.base import LEASE_SECONDS, LedgerAccess, as_keys, in_chunks, read_together
from bcs_sync.ledger.codecs import from_fields
from bcs_sync.ledger.planning import PlanReport
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.ledger.syncing import Alteration, Failure
from bcs_sync.model.findings import Text, load_text
from bcs_sync.model.holds import causes_by_kind, fingerprint
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.objects import Coverage


@dataclass(frozen=True)
class SourceState:
    now: int
    objects: int
    problems: list[Text]
    expiring: list[Text]
    upstream_watchers: list[Text]  # upstream's watchers that are registered
    leader: str | None = None
    shards: int | None = None
    coverage: Coverage | None = None  # None while no watcher follows the source
    kinds: list[str] | None = None  # that the watcher reads
    selection: str = ""  # as the watcher's settings have it
    snapshot_began: int = 0
    error: Text | None = None
    identity: str | None = None  # that is trusted
    answering: str | None = None  # another identity; empty if none can be read
    is_verified: bool = True  # no target's records have yet to say whether they are of this cluster
    objector: str | None = None  # the target whose records are of another
    newest: tuple[int, Key, str] | None = None  # the last change's time, key and action
    history_waits_since: int | None = None
    history_refused_at: int | None = None  # because its queue was full

    def is_read_since(self, time: int) -> bool:
        return self.coverage is not None and self.snapshot_began >= time


@dataclass(frozen=True)
class LogState:
    pending: int = 0
    lag: float = 0
    failing: int = 0
    failing_since: int | None = None
    error: Text | None = None
    dropped_at: int | None = None
    has_caught_up: bool = False  # the source has no older entries to give


@dataclass(frozen=True)
class TargetState:
    records: int
    pending: int
    lag: float
    failed: int
    failures: dict[Key, Failure]  # a sample
    altered: int
    alterations: dict[Key, Alteration]  # a sample
    held: dict[str, int]  # by kind, with replacements
    planned: bool  # in this epoch
    plan_due: bool
    has_turn: bool
    election_failed: bool
    report: PlanReport
    held_because: dict[str, Text] = field(default_factory=dict)  # by kind, the newest cause
    fingerprint: str = ""  # of the holds
    log: LogState = field(default_factory=LogState)
    staleness: float | None = None  # in seconds; None until a watcher has led the cluster
    plan_age: float | None = None
    planned_at: int | None = None
    paused_at: int | None = None
    written_at: int | None = None
    standby_reason: Text | None = None  # why it is not our turn
    context_error: Text | None = None
    throttled: Text | None = None  # why the target asked for a pause
    down: Text | None = None
    plan_error: Text | None = None


def _with_texts(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return fields | {name: load_text(fields[name]) for name in names if name in fields}


class LedgerView(LedgerAccess):
    _script_name = "reading"

    def source(self) -> SourceState:
        return self._source_in(self._call("source"))

    def target(self, name: str) -> TargetState:
        return self._target_in(name, self._call("target", target=name))

    def _source_in(self, reply: bytes) -> SourceState:
        fields = orjson.loads(reply)
        for name in ("problems", "expiring", "upstream_watchers"):
            fields[name] = list(map(load_text, orjson.loads(fields[name]))) if "leader" in fields else []
        if "kinds" in fields:
            fields["kinds"] = orjson.loads(fields["kinds"])
        if "coverage" in fields:
            fields["coverage"] = from_fields(Coverage, fields["coverage"])
        if "leader" in fields:
            fields["leader"] = fields["leader"].rpartition("/")[0]
        return SourceState(**_with_texts(fields, "error"))

    def _target_in(self, name: str, reply: bytes) -> TargetState:
        fields = orjson.loads(reply)
        fields["failures"] = {key: from_fields(Failure, failure) for key, failure in sorted(fields["failures"].items())}
        fields["report"] = from_fields(PlanReport, fields["report"])
        fields["log"] = LogState(**_with_texts(fields.get("log", {}), "error"))
        fields["alterations"] = {
            key: from_fields(Alteration, each) for key, each in sorted(fields["alterations"].items())
        }
        fields = _with_texts(fields, "standby_reason", "context_error", "throttled", "down", "plan_error")
        holds = self.holds(name) if fields.pop("holds") else {}
        held = dict(sorted(Counter(map(kind_of, holds)).items()))
        fields["fingerprint"] = fingerprint(self._cluster, name, holds)
        return TargetState(**fields, held=held, held_because=causes_by_kind(holds))

    def verified_identity(self) -> str | None:
        """It runs no script, and so migrates nothing: `check` and `diff` may be tried while the last release runs."""
        stored: Any = self._redis.hmget(self._at("decisions"), "identity", "unverified")
        return stored[0].decode() if stored[0] and not stored[1] else None

    def watcher_silence(self) -> float:
        """Seconds since a watcher renewed its lease, up to the lease's whole length."""
        left: Any = self._redis.pttl(self._at("watcher"))
        return LEASE_SECONDS - max(int(left), 0) / 1000

    def request_snapshot(self) -> int:
        """Ask the watcher to read the source again. Pass the result to `is_read_since`."""
        return int(self._call("request_snapshot"))

    def pending_by_kind(self, target: str) -> Counter[str]:
        queues = (self._at(target, "pending", str(shard)) for shard in range(self._shards))
        return Counter(kind_of(key) for queue in queues for key in as_keys(self._redis.zrange(queue, 0, -1)))

    def erase(self) -> None:
        """Remove the whole ledger of a cluster that no watcher reads."""
        for client in {self._redis, redis_client.connect(self._servers)}:
            for names in in_chunks(client.scan_iter(f"{self._prefix}*", count=1000)):
                client.unlink(*names)


States = tuple[SourceState, dict[str, TargetState]]
Counters = dict[tuple[str, str], dict[str, float]]  # by cluster and target


def read_states(servers: RedisServers, targets: Mapping[str, Collection[str]]) -> dict[str, Callable[[], States]]:
    """Given each cluster's targets. A function raises if its cluster's ledger cannot be read."""

    def states(view: LedgerView, names: Collection[str], reply: Callable[[], list[bytes]]) -> States:
        source, *others = reply()
        return view._source_in(source), {
            name: view._target_in(name, each) for name, each in zip(names, others, strict=True)
        }

    views = {cluster: LedgerView(servers, cluster) for cluster in targets}
    replies = read_together("states", [(view, {"planned": list(targets[each])}) for each, view in views.items()])
    return {
        each: partial(states, views[each], targets[each], reply) for each, reply in zip(views, replies, strict=True)
    }


def read_counts(servers: RedisServers, pairs: Sequence[tuple[str, str]]) -> Counters:
    replies = read_together("counts", [(LedgerView(servers, cluster), {"target": name}) for cluster, name in pairs])
    return {pair: orjson.loads(reply()) for pair, reply in zip(pairs, replies, strict=True)}
