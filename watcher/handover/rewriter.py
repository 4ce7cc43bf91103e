"""Keeps records young while an upstream watcher runs, since it deletes any not written for 600 s.

Each record has a fixed moment in every period, taken from its key, so the writes are spread evenly.
"""

from bisect import bisect_left
from collections.abc import Mapping
from zlib import crc32

from bcs_sync.ledger.publishing import ElectionResult, Publisher
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.systems.mesos.kinds import SCHEDULER_KINDS

_TARGET = "storage"
# Records that appear in between have just been written, and can wait that much longer.
_LISTINGS_PER_PERIOD = 6


class Rewriter:
    def __init__(self, ledger: Publisher, period: float) -> None:
        self._ledger = ledger
        self._period = period
        self._schedule: list[tuple[float, Key]] = []
        self._listed_at = float("-inf")
        self._done_until: float | None = None

    def follow(self, election_results: Mapping[str, ElectionResult], *, is_needed: bool, now: float) -> None:
        """`now` is on Redis's clock, so that the next watcher keeps each record's moment."""
        if not is_needed or election_results[_TARGET].has_other_writer:
            self._schedule, self._done_until = [], None
        elif not election_results[_TARGET].standby_reason:
            self._tick(now)

    def _tick(self, now: float) -> None:
        """Mark the records whose moment has come since the last call, however long ago that was."""
        if now - self._listed_at > self._period / _LISTINGS_PER_PERIOD or not self._schedule:
            swept = (key for key in self._ledger.written(_TARGET) if kind_of(key) in SCHEDULER_KINDS)
            self._schedule = sorted((crc32(key.encode()) / 2**32 * self._period, key) for key in swept)
            self._listed_at = now
        since = now if self._done_until is None else min(self._done_until, now)
        start, end = (bisect_left(self._schedule, (moment % self._period,)) for moment in (since, now))
        if now - since >= self._period:
            due = self._schedule
        elif since % self._period <= now % self._period:
            due = self._schedule[start:end]
        else:
            due = self._schedule[start:] + self._schedule[:end]
        self._ledger.rewrite(_TARGET, (key for _, key in due))
        self._done_until = now
