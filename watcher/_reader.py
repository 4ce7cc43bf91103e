"""Follows one cluster: leads or stands by, publishes changes, and wakes the workers.

Everything here runs on one thread, so changes reach the ledger in the source's order, and a
reader that hangs loses its lease. Any doubt about Redis ends the epoch; any doubt about the
source replaces it. Both lead to a fresh snapshot.
"""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass

from redis import RedisError

from bcs_sync import _redis
from bcs_sync._broker import Sender
from bcs_sync._guard import reason_to_hold
from bcs_sync._keys import Key, kind_of
from bcs_sync._ledger.base import Fenced
from bcs_sync._ledger.publishing import Heartbeat, Publisher, Shard
from bcs_sync._logs import Complaints
from bcs_sync._objects import Coverage
from bcs_sync.settings import Cluster, Settings
from watcher._source import Source, SourceLost
from watcher._sources import open_source

_log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 0.25


@dataclass
class _Snapshot:
    began: int
    known_by_kind: Counter[str]
    # In the ledger when the snapshot began, and not heard of since.
    unseen: set[Key]


class ClusterReader:
    def __init__(
        self, settings: Settings, cluster: Cluster, interests: Mapping[str, Collection[str]], stop: threading.Event
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._kinds = {kind for kinds in interests.values() for kind in kinds}
        self._stop = stop
        self._ledger = Publisher(settings, cluster, interests)
        self._sender = Sender(settings)
        self._complaints = Complaints(_log)
        self._coverage: Coverage | None = None

    def run(self) -> None:
        cluster = self._cluster.id
        standing_by = False
        while not self._stop.is_set():
            try:
                if self._ledger.lead():
                    standing_by = False
                    self._lead()
                elif not standing_by:
                    standing_by = True
                    _log.info("%s: another watcher holds the lease; standing by", cluster)
            except Fenced as reason:
                _log.warning("%s: starting over, because %s", cluster, reason)
            except RedisError as error:
                self._complaints.report(cluster, f"{_redis.describe_error(self._settings, error)}; waiting")
            self._stop.wait(_HEARTBEAT_SECONDS)
        with suppress(RedisError):
            self._ledger.resign()

    def _lead(self) -> None:
        self._coverage = None
        while not self._stop.is_set():
            try:
                with closing(open_source(self._cluster, self._kinds)) as source:
                    self._follow(source)
            except SourceLost as reason:
                self._complaints.report(self._cluster.id, f"{reason}; waiting")
                self._ledger.lose_source(str(reason))
                self._stop.wait(_HEARTBEAT_SECONDS)

    def _follow(self, source: Source) -> None:
        interval = self._settings.reconcile_interval * 1000
        snapshot: _Snapshot | None = None
        began = 0
        next_heartbeat = 0.0
        is_first = True
        while not self._stop.is_set():
            if time.monotonic() >= next_heartbeat:
                heartbeat = self._heartbeat()
                next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
                if not snapshot and (heartbeat.snapshot_wanted > began or heartbeat.now - began >= interval):
                    began = heartbeat.now
                    known = self._ledger.keys()
                    snapshot = _Snapshot(began, Counter(map(kind_of, known)), known)
                    source.begin_snapshot()
            changes, coverage = source.poll(max(next_heartbeat - time.monotonic(), 0))
            self._wake(self._ledger.publish(changes))
            if snapshot:
                snapshot.unseen.difference_update(key for key, _ in changes)
            if coverage:
                newly_held = self._judge_missing(snapshot, coverage) if snapshot else False
                self._finish_snapshot(coverage, began=began, replan=newly_held)
                snapshot, next_heartbeat = None, 0
                if is_first:
                    is_first = False
                    self._complaints.clear(self._cluster.id)
                    _log.info("%s: read the source, and now following its changes", self._cluster.id)

    def _heartbeat(self) -> Heartbeat:
        heartbeat = self._ledger.heartbeat()
        self._wake(heartbeat.shards_to_wake)
        for target in heartbeat.targets_to_plan:
            self._sender.wake_planner(self._cluster.id, target)
        return heartbeat

    def _wake(self, shards: Iterable[Shard]) -> None:
        for target, shard in shards:
            self._sender.wake_shard(self._cluster.id, target, shard)

    def _judge_missing(self, snapshot: _Snapshot, coverage: Coverage) -> bool:
        """Delete or hold what the snapshot lacked. True when the guard held something new."""
        missing_by_kind = defaultdict(set)
        for key in snapshot.unseen:
            missing_by_kind[kind_of(key)].add(key)
        already_held = self._ledger.held()
        newly_held = False
        for kind, missing in missing_by_kind.items():
            new = missing - already_held
            if not new or kind in coverage.incomplete or kind not in self._kinds:
                continue
            total = snapshot.known_by_kind[kind]
            if reason_to_hold(self._settings.guard, coverage, kind=kind, count=len(missing), total=total):
                self._ledger.hold(new)
                newly_held = True
            else:
                self._wake(self._ledger.publish((key, None) for key in new))
        return newly_held

    def _finish_snapshot(self, coverage: Coverage, *, began: int, replan: bool) -> None:
        # Plans have so far left alone the kinds that were incomplete.
        recovered = self._coverage is not None and self._coverage.incomplete.keys() - coverage.incomplete.keys()
        self._ledger.finish_snapshot(coverage, began=began, replan=replan or bool(recovered))
        if self._coverage is None or coverage.incomplete != self._coverage.incomplete:
            for reason in sorted(set(coverage.incomplete.values())):
                _log.warning("%s: %s", self._cluster.id, reason)
        self._coverage = coverage
