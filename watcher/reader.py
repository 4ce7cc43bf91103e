"""Follows one cluster: leads or stands by, publishes changes, and wakes the workers.

Everything here runs on one thread, so changes reach the ledger in the source's order, and a
reader that hangs loses its lease. Any doubt about Redis or the source ends the epoch, and the
next begins with a fresh snapshot.
"""

import logging
import threading
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from queue import SimpleQueue

from redis import RedisError

from bcs_sync.api.errors import SourceLost
from bcs_sync.api.source import Source
from bcs_sync.errors import SyncError
from bcs_sync.fleet.broker import Sender
from bcs_sync.fleet.routes import traits_of
from bcs_sync.fleet.sources import can_be_read, open_source
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.base import Fenced
from bcs_sync.ledger.publishing import ElectionResult, Heartbeat, Publisher, Shard
from bcs_sync.logs import LogOnce, describe_fault
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.objects import Coverage
from bcs_sync.settings import Cluster, Settings
from watcher.handover.elections import Elections
from watcher.handover.rewriter import Rewriter
from watcher.missing import MissingObjects

_log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 2
_HANDOVER_SECONDS = 1
# A standby tries the source itself once the leader has failed for this long.
_RELIEF_SECONDS = 3


class ClusterReader:
    def __init__(self, settings: Settings, cluster: Cluster, interests: Mapping[str, Collection[str]]) -> None:
        self.cluster = cluster
        self.stop = threading.Event()
        self.stirred_at = time.monotonic()
        # Targets and kinds, of records that earlier settings left behind.
        self.found_records: SimpleQueue[tuple[str, str]] = SimpleQueue()
        self._relieve_at = self.stirred_at + _RELIEF_SECONDS
        self._settings, self._traits = settings, traits_of(cluster)
        self._kinds = {kind for kinds in interests.values() for kind in kinds}
        self._ledger = Publisher(settings, cluster, interests)
        self._sender = Sender(settings)
        self._elections = Elections(settings, cluster)
        self._rewriter = Rewriter(self._ledger, settings.election.rewrite_interval)
        self._log_once = LogOnce(_log)
        self._coverage: Coverage | None = None
        self._said: set[str] = set()

    def run(self) -> None:
        cluster, pause = self.cluster.id, _HEARTBEAT_SECONDS
        with closing(self._elections):
            while self._goes_on():
                try:
                    if self._start_epoch() or self._relieves_leader():
                        self._lead()
                        continue
                    self._elections.withdraw()
                    self._log_once.report(cluster, "another watcher holds the lease; standing by", logging.INFO)
                    pause = _HEARTBEAT_SECONDS
                except Fenced as reason:
                    _log.warning("%s: starting over, because %s", cluster, reason)
                except RedisError as error:
                    self._log_once.report(cluster, f"{redis_client.describe_error(self._settings, error)}; waiting")
                except Exception as error:
                    self._log_once.report(cluster, f"{_describe(error)}; waiting")
                    self.stop.wait(pause := min(pause * 2, _LONGEST_RETRY_SECONDS))
                self.stop.wait(_HEARTBEAT_SECONDS)
            with suppress(RedisError, SyncError):
                self._hand_over()

    def _relieves_leader(self) -> bool:
        """Takes over from a leader that cannot read the source, if we can."""
        epoch, now = self._ledger.failing_epoch, time.monotonic()
        if not epoch or now < self._relieve_at:
            self._relieve_at = self._relieve_at if epoch else now + _RELIEF_SECONDS
            return False
        can_read = can_be_read(self._settings, self.cluster, self._kinds, goes_on=self._goes_on)
        self._relieve_at = time.monotonic() + _RELIEF_SECONDS
        if can_read:
            _log.info("%s: taking over from a watcher that cannot read the source", self.cluster.id)
        return can_read and self._start_epoch(depose=epoch)

    def _goes_on(self) -> bool:
        self.stirred_at = time.monotonic()
        return not self.stop.is_set()

    def _start_epoch(self, depose: str | None = None) -> bool:
        if leads := self._ledger.lead(self._elections.results(), candidate=self._elections.name, depose=depose):
            self._elections.succeed(self._ledger.predecessor)
        return leads

    def _hand_over(self) -> None:
        # Whoever wins the election next must not meet our last writes.
        deadline = time.monotonic() + _HANDOVER_SECONDS
        while not self._ledger.resign(at_once=False) and time.monotonic() < deadline:
            time.sleep(0.02)
        self._ledger.resign()

    def _lead(self) -> None:
        self._coverage = None
        pause = _HEARTBEAT_SECONDS
        while self._goes_on():
            try:
                with closing(open_source(self._settings, self.cluster, self._kinds)) as source:
                    self._follow(source)
            except (Fenced, RedisError):
                raise
            except Exception as error:
                self._log_once.report(self.cluster.id, f"{_describe(error)}; waiting")
                if self._coverage:
                    self._coverage = None
                    self._start_epoch()
                    if isinstance(error, SourceLost):  # a fault of ours would come straight back
                        pause = _HEARTBEAT_SECONDS
                self._ledger.lose_source(_describe(error))
                self.stop.wait(pause)
                pause = min(pause * 2, _LONGEST_RETRY_SECONDS)

    def _follow(self, source: Source) -> None:
        interval = self._settings.reconcile_interval * 1000
        missing_objects: MissingObjects | None = None  # set while a snapshot runs
        began, next_heartbeat = 0, 0.0
        wanted_kinds: Collection[str] = ()
        problems: Sequence[str] = ()
        while self._goes_on():
            if time.monotonic() >= next_heartbeat:
                heartbeat = self._heartbeat(problems)
                next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
                is_due = heartbeat.snapshot_wanted > began or heartbeat.now - began >= interval
                if (is_due or wanted_kinds) and not missing_objects:
                    kinds = self._kinds if is_due else self._kinds.intersection(wanted_kinds)
                    began = heartbeat.now if kinds == self._kinds else began
                    known = {key for key in self._forget_former_kinds(self._ledger.known()) if kind_of(key) in kinds}
                    missing_objects = MissingObjects(self._traits, known, self._ledger.outdated_tombstones())
                    source.begin_snapshot(known - self._ledger.held() - self._ledger.unconfirmed(), kinds)
            delivery = source.poll(max(next_heartbeat - time.monotonic(), 0))
            wanted_kinds, problems = delivery.wants_snapshot, delivery.problems
            self._wake(self._ledger.publish(delivery.changes))
            if missing_objects:
                missing_objects.hear_of([*(key for key, _ in delivery.changes), *delivery.unchanged])
            if delivery.coverage:
                self._heartbeat(problems)
                self._finish_snapshot(delivery.coverage, missing_objects or MissingObjects(self._traits), began=began)
                missing_objects, next_heartbeat = None, 0

    def _forget_former_kinds(self, known: set[Key]) -> set[Key]:
        """Returns the rest."""
        former = {key for key in known if kind_of(key) not in self._kinds}
        for kind in set(map(kind_of, former)):
            for target in self._ledger.forget(key for key in former if kind_of(key) == kind):
                self.found_records.put((target, kind))
        return known - former

    def _heartbeat(self, problems: Sequence[str]) -> Heartbeat:
        self._elections.stand()
        problems = problems if self._coverage else ()  # until then, the source's own error says it all
        results, upstream_watchers = self._elections.results(), self._elections.upstream_watchers
        heartbeat = self._ledger.heartbeat(results, problems=problems, upstream_watchers=upstream_watchers)
        self._wake(heartbeat.shards_to_wake)
        for target in heartbeat.targets_to_plan:
            self._sender.wake_planner(self.cluster.id, target)
        self._rewriter.follow(results, is_needed=bool(upstream_watchers))
        self._log_news(problems, results)
        return heartbeat

    def _log_news(self, problems: Sequence[str], results: Mapping[str, ElectionResult]) -> None:
        for problem in set(problems) - self._said:
            _log.warning("%s: %s", self.cluster.id, problem)
        self._said = set(problems)
        for target, result in results.items():
            subject = f"{self.cluster.id} {target}"
            if result.standby_reason and result.is_decided:
                self._log_once.report(subject, f"standing by: {result.standby_reason}")
            elif not result.standby_reason and self._log_once.clear(subject):
                _log.info("%s: it is our turn to write", subject)

    def _wake(self, shards: Iterable[Shard]) -> None:
        for target, shard in shards:
            self._sender.wake_shard(self.cluster.id, target, shard)

    def _finish_snapshot(self, coverage: Coverage, missing_objects: MissingObjects, *, began: int) -> None:
        gone, held = missing_objects.judge(self._settings.guard, coverage, self._ledger.held())
        self._ledger.hold(held)
        self._ledger.mark_unconfirmed(missing_objects.unconfirmed(coverage))
        self._wake(self._ledger.publish((key, None) for key in gone))
        before = self._coverage
        # Plans have so far left alone the kinds that were incomplete.
        recovered = before is not None and before.incomplete.keys() - coverage.incomplete.keys()
        self._ledger.finish_snapshot(coverage, began=began, replan=bool(held or recovered))
        if before is None:
            self._log_once.clear(self.cluster.id)
            _log.info("%s: read the source, and now following its changes", self.cluster.id)
        if before is None or coverage.incomplete != before.incomplete:
            for reason in sorted(set(coverage.incomplete.values())):
                _log.warning("%s: %s", self.cluster.id, reason)
        self._coverage = coverage


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, SyncError) else f"reading it raised {describe_fault(error)}"
