"""Follows one connection to a source: publishes what it delivers, and takes a snapshot whenever one is due."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence, Set

from bcs_sync.api.source import Delivery, LogEntry
from bcs_sync.fleet.routes import ReaderSpec
from bcs_sync.fleet.sources import OpenSource
from bcs_sync.ledger.base import BYTES_PER_CALL, KEYS_PER_CALL
from bcs_sync.ledger.log import Appended, LogLedger
from bcs_sync.ledger.publishing import HeartbeatReply, Publisher
from bcs_sync.model.findings import Finding, Text
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.objects import Change, Coverage, kind_of_scope, reason_for
from bcs_sync.model.times import period_of
from watcher.brake import Brake
from watcher.heartbeat import Heartbeats
from watcher.history_feed import HistoryFeed
from watcher.missing import MissingObjects
from watcher.shared import Shared

_log = logging.getLogger(__name__)
_CHANGES_PER_SECOND = 10


class LogFeed:
    """Takes a source's log to the ledger, in batches."""

    def __init__(self, cluster: str, targets: Sequence[str], shared: Shared) -> None:
        self._cluster, self._shared = cluster, shared
        self._ledgers = {target: LogLedger(shared.installation.redis_servers, cluster, target) for target in targets}
        self._last = [Appended()]
        self._entries: list[LogEntry] = []
        self._bytes = 0
        self._had_caught_up = self._again = False

    def step(self, source: OpenSource, *, may_wait: bool) -> None:
        """A few entries wait for the heartbeat, and an idle log costs no call."""
        if not self._ledgers:
            return
        room = max(min(each.room for each in self._last) - len(self._entries), 0)
        entries, has_caught_up = source.read_log(room, again=self._again)
        self._entries, self._again = [*self._entries, *entries], False
        self._bytes += sum(len(content) for _, content in entries)
        has_news = self._entries or has_caught_up != self._had_caught_up or not all(each.is_idle for each in self._last)
        if (has_news and not may_wait) or len(self._entries) >= KEYS_PER_CALL or self._bytes >= BYTES_PER_CALL:
            self._append(has_caught_up)

    def _append(self, has_caught_up: bool) -> None:
        self._last = []
        for target, ledger in self._ledgers.items():
            self._last.append(appended := ledger.append(self._entries, has_caught_up=has_caught_up))
            if appended.needs_task:
                self._shared.sender.wake_log(self._cluster, target)
        self._entries, self._bytes, self._had_caught_up = [], 0, has_caught_up
        self._again = any(each.again for each in self._last)


class ExpressLane:
    """Picks the changes that may overtake a backlog: those of a kind that is changing slowly."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._second = 0
        self._counts: Counter[str] = Counter()

    def admit(self, keys: Iterable[Key]) -> set[Key]:
        if (second := int(self._clock())) != self._second:
            self._second, self._counts = second, Counter()
        admitted = set()
        for key in keys:
            if self._counts[kind := kind_of(key)] < _CHANGES_PER_SECOND:
                self._counts[kind] += 1
                admitted.add(key)
        return admitted


class Following:
    def __init__(
        self, spec: ReaderSpec, shared: Shared, ledger: Publisher, heartbeats: Heartbeats, wake: Callable[[], None]
    ) -> None:
        self.coverage: Coverage | None = None  # None until the first snapshot has ended
        self.on_first_snapshot: Callable[[], None] = lambda: None
        cluster = spec.cluster
        self._cluster, self._shared, self._ledger, self._heartbeats = cluster.id, shared, ledger, heartbeats
        self._wake = wake
        self._traits, self._notifies = spec.source.traits, spec.source.notifies
        self._selection = cluster
        self._express, self._log_feed = ExpressLane(), LogFeed(cluster.id, ledger.log_targets, shared)
        self._history = HistoryFeed(cluster, shared, ledger)
        self._brake: Brake | None = None  # made from the ledger when it is needed
        self._identity: str | None = None
        self._missing: MissingObjects | None = None  # set while a snapshot runs
        self._due_kinds: Set[str] | None = None  # of a snapshot that waits for its slot
        self._wanted_kinds: Collection[str] = ()
        self._problems: Sequence[Text] = ()
        self._unwatched_kinds: Collection[str] = ()
        self._relisted_kinds: Collection[str] = ()  # on which the running snapshot must catch up
        # Redis's milliseconds: the last heartbeat, and the start of the last snapshot of all kinds.
        self._now = self._began = 0
        heartbeats.hurry()

    def step(self, source: OpenSource) -> float:
        """Returns how long the next step can wait, unless the source notifies."""
        if is_heartbeat := not self._heartbeats.seconds_left():
            self._note_due_snapshot(self._beat())
        if self._due_kinds is not None and self._shared.slots.take(self._wake):
            self._begin_snapshot(source, self._due_kinds)
        # A source that does not notify has a thread to wait on, but then cannot be told that a slot is free.
        timeout = 0 if self._notifies else min(self._seconds_left(), 0.05 if self._due_kinds else 1)
        delivery = source.poll(timeout)
        if delivery.identity is not None and delivery.identity != self._identity:
            self._ledger.identify(delivery.identity)
            self._identity = delivery.identity
        if self.coverage:
            # Before the end of a snapshot too, so that `wait` sees the entries that came until then.
            self._log_feed.step(source, may_wait=not (is_heartbeat or delivery.coverage))
        self._publish(delivery)
        self._history.step(is_heartbeat=is_heartbeat)
        return self._seconds_left() if self._notifies else 0

    def close(self) -> None:
        self._shared.slots.release(self._wake)
        self._history.close()

    def _seconds_left(self) -> float:
        return 0 if self._history.is_busy else self._heartbeats.seconds_left()

    def _beat(self) -> HeartbeatReply:
        # Until the first snapshot, the source's own error says it all.
        heartbeat = self._heartbeats.beat(self._problems if self.coverage else (), self._unfollowed_kinds())
        self._now = heartbeat.now
        return heartbeat

    def _unfollowed_kinds(self) -> Set[str]:
        if not self.coverage:
            return self._ledger.kinds
        unserved = (kind for kind, reason in self.coverage.absent.items() if reason in self._problems)
        scopes = (*self.coverage.incomplete, *self._unwatched_kinds, *self._relisted_kinds)
        return {*map(kind_of_scope, scopes), *unserved, *self._wanted_kinds}

    def _note_due_snapshot(self, heartbeat: HeartbeatReply) -> None:
        if self._missing:
            return
        interval = self._shared.installation.reconcile_interval * 1000
        then, now = (period_of(self._cluster, time, interval) for time in (self._began, self._now))
        is_routine = now > then and self._now - self._began >= interval / 2
        if is_routine or heartbeat.snapshot_wanted > self._began:
            self._due_kinds = self._ledger.kinds
        elif self._wanted_kinds:
            self._due_kinds = self._ledger.kinds.intersection(self._wanted_kinds) or None

    def _begin_snapshot(self, source: OpenSource, kinds: Set[str]) -> None:
        ledger, self._due_kinds, self._relisted_kinds = self._ledger, None, self._wanted_kinds
        if kinds == ledger.kinds:
            self._began = self._now
        missing = ledger.missing()
        known = {key for key in self._forget_unselected(ledger.known() | missing) if kind_of(key) in kinds}
        self._missing = MissingObjects(self._traits, known, ledger.outdated_tombstones())
        source.begin_snapshot(known - missing - ledger.unconfirmed(), kinds)

    def _forget_unselected(self, known: set[Key]) -> set[Key]:
        """Those that earlier settings took, by their kind, namespace or name. Returns the rest."""
        former = {key for key in known if kind_of(key) not in self._ledger.kinds}
        unselected = {key for key in known - former if not self._selection.selects(key)}
        self._ledger.forget(former | unselected)
        if former or unselected:
            self._brake = None  # their kind has not shrunk
        return known - former - unselected

    def _forget_by_labels(self, missing: MissingObjects) -> None:
        """An object that has stopped matching is deleted. One that only an earlier selector took is not."""
        contents = self._ledger.contents(missing.unseen) if self._selection.selection() else ()
        unselected = [key for key, content in contents if not self._selection.selects_content(kind_of(key), content)]
        self._ledger.forget(unselected)
        missing.hear_of(unselected)
        if unselected:
            self._brake = None

    def _publish(self, delivery: Delivery) -> None:
        self._wanted_kinds, self._problems = delivery.wants_snapshot, delivery.problems
        self._unwatched_kinds = delivery.unwatched
        keys = [key for key, _ in delivery.changes]
        express = () if delivery.is_listing else self._express.admit(keys)
        changes, withheld = self._past_brake(delivery.changes)
        replaced: list[bytes | None] | None = [] if self._history.wants_replaced else None
        self._heartbeats.wake_shards(self._ledger.publish(changes, express=express, replaced=replaced))
        self._history.note(changes, replaced)
        self._history.note(withheld, None)
        if self._missing and (keys or delivery.unchanged):
            self._missing.hear_of([*keys, *delivery.unchanged])
            self._shared.slots.keep(self._wake)
        if delivery.coverage:
            self._relisted_kinds = {*self._relisted_kinds, *delivery.coverage.incomplete}
            self._beat()
            self._finish_snapshot(delivery.coverage)
        self._history.note_unwatched(delivery.unwatched, is_catching_up=self._missing is not None)

    def _past_brake(self, changes: list[Change]) -> tuple[list[Change], list[Change]]:
        """What may be published now, and the changes of objects whose deletion is held."""
        ledger, guard, now = self._ledger, self._shared.installation.guard, time.monotonic()
        if guard.live_percent is None:
            self._brake = None
            return changes, []
        if not changes:
            return changes, []
        if not self._brake:
            held = ledger.missing()
            self._brake = Brake(
                self._traits,
                ledger.known() | held,
                held,
                is_any_held=lambda keys: not ledger.missing().isdisjoint(keys),
                now=now,
            )
        decision = self._brake.judge(changes, guard, now)
        ledger.hold({key: decision.reasons.get(kind_of(key), Finding("origin-held")) for key in decision.held})
        passed = {key for key, _ in decision.passed}
        withheld = [change for change in changes if change[0] not in passed]
        return decision.passed + [(key, None) for key in decision.released], withheld

    def _finish_snapshot(self, coverage: Coverage) -> None:
        ledger, before, missing = self._ledger, self.coverage, self._missing or MissingObjects(self._traits)
        self._forget_by_labels(missing)
        already_held = ledger.missing()
        gone, held = missing.judge(self._shared.installation.guard, coverage, already_held)
        if before is None:
            self._brake = None  # filling the ledger was no growth
        elif self._brake:
            self._brake.note_snapshot(gone, already_held | held.keys())
        ledger.hold(held)
        ledger.mark_unconfirmed(missing.unconfirmed(coverage))
        # A right can also go between snapshots, and what the ledger has is then no longer kept current.
        lost = {scope: why for scope, why in coverage.passed_over.items() if before and scope not in before.passed_over}
        if lost:
            ledger.mark_unconfirmed(key for key in ledger.known() if reason_for(key, lost))
        self._heartbeats.wake_shards(ledger.publish((key, None) for key in gone))
        # Plans have so far left alone what could not be read.
        recovered = before is not None and before.unread_scopes() - coverage.unread_scopes()
        ledger.finish_snapshot(coverage, began=self._began, replan=bool(held or recovered))
        self._history.finish_snapshot(coverage, lacked_any=bool(gone or held))
        if self._missing:
            self._shared.slots.release(self._wake)
        self.coverage, self._missing, self._relisted_kinds = coverage, None, ()
        self._heartbeats.hurry()
        if before is None:
            self.on_first_snapshot()
        if before is None or coverage.incomplete != before.incomplete:
            for reason in sorted(set(map(str, coverage.incomplete.values()))):
                _log.warning("%s: %s", self._cluster, reason)
