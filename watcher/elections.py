"""Takes turns with the other writers of a cluster's targets, and keeps records young while one of them sweeps."""

import uuid
from bisect import bisect_left
from collections.abc import Callable
from zlib import crc32

from bcs_sync.api import Setup
from bcs_sync.api.election import Election, ElectionResult, Sweep
from bcs_sync.fleet.routes import ReaderSpec
from bcs_sync.ledger.publishing import Publisher
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.settings.plugins import import_named

# Records that appear between two listings have just been written, and can wait that much longer.
_LISTINGS_PER_PERIOD = 6


class Elections:
    """One reader's, by target. Targets without an election are left out."""

    def __init__(self, reader: ReaderSpec, on_change: Callable[[], None]) -> None:
        self.name = f"_c_{uuid.uuid4().hex}"
        self._elections: dict[str, Election] = {}
        for target, route in () if reader.installation.embedded_store else reader.routes.items():
            join = import_named(route.spec.election)
            setup = Setup(route.table, route.cluster, (), route.installation.site, on_change)
            if join and (election := join(setup, self.name)):
                self._elections[target] = election

    def results(self) -> dict[str, ElectionResult]:
        return {target: each.result() for target, each in self._elections.items()}

    def sweeps(self) -> dict[str, Sweep]:
        return {target: sweep for target, each in self._elections.items() if (sweep := each.sweep())}

    def stand(self) -> None:
        for each in self._elections.values():
            each.stand()

    def succeed(self, predecessor: str) -> None:
        if predecessor != self.name:
            for each in self._elections.values():
                each.succeed(predecessor)

    def withdraw(self) -> None:
        for each in self._elections.values():
            each.withdraw()

    def close(self) -> None:
        for each in self._elections.values():
            each.close()

    def has_left(self) -> bool:
        return all(each.has_left() for each in self._elections.values())


class Rewriter:
    """Each record has a fixed moment in every period, taken from its key, so the writes are spread evenly."""

    def __init__(self, ledger: Publisher, target: str) -> None:
        self._ledger, self._target = ledger, target
        self._schedule: list[tuple[float, Key]] = []
        self._listed_at = float("-inf")
        self._done_until: float | None = None

    def follow(self, result: ElectionResult, sweep: Sweep | None, *, now: float) -> None:
        """`now` is on Redis's clock, so that the next watcher keeps each record's moment."""
        if not sweep or result.has_other_writer:
            self._schedule, self._done_until = [], None
        elif not result.standby_reason:
            self._tick(sweep, now)

    def _tick(self, sweep: Sweep, now: float) -> None:
        """Mark the records whose moment has come since the last call, however long ago that was."""
        period = sweep.period
        if now - self._listed_at > period / _LISTINGS_PER_PERIOD or not self._schedule:
            swept = (key for key in self._ledger.written(self._target) if kind_of(key) in sweep.kinds)
            self._schedule = sorted((crc32(key.encode()) / 2**32 * period, key) for key in swept)
            self._listed_at = now
        since = now if self._done_until is None else min(self._done_until, now)
        start, end = (bisect_left(self._schedule, (moment % period,)) for moment in (since, now))
        if now - since >= period:
            due = self._schedule
        elif since % period <= now % period:
            due = self._schedule[start:end]
        else:
            due = self._schedule[start:] + self._schedule[:end]
        self._ledger.rewrite(self._target, (key for _, key in due))
        self._done_until = now
