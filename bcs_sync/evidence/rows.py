"""Turns what waits in a ledger into the database's rows. Pure.

The database knows how far each route's evidence reaches. Whatever lies before that has been stored already, so an entry
that comes twice counts once. A new ledger cannot know how long a lapse has lasted, so that too counts from there.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import orjson

from bcs_sync.evidence.queue import TargetEvidence

_SHORTEST_LAPSE_MS = 2000


class LapseKind(IntEnum):
    STALE, UNWATCHED, UNRECORDED = range(3)


class Lapse(NamedTuple):
    route: int
    kind: int
    since: int
    until: int
    worst: int


class Repair(NamedTuple):
    time: int
    route: int
    number: int
    address: str
    action: str


class ReconciliationRow(NamedTuple):
    route: int
    time: int
    compared: int
    repaired: int
    held: int
    total_reconciliations: int
    total_compared: int
    total_repaired: int
    total_held: int


@dataclass
class RouteRow:
    id: int
    cluster: str
    target: str
    began: int
    fresh_at: int
    watched_at: int
    reconciled_at: int
    held: int = 0
    total_reconciliations: int = 0
    total_compared: int = 0
    total_repaired: int = 0
    total_held: int = 0


@dataclass
class Rows:
    """All routes, and the rows that the database lacks."""

    routes: dict[tuple[str, str], RouteRow]
    reconciliations: list[ReconciliationRow] = field(default_factory=list)
    repairs: list[Repair] = field(default_factory=list)
    lapses: list[Lapse] = field(default_factory=list)

    def add(self, cluster: str, target: str, waiting: TargetEvidence) -> RouteRow:
        if not (route := self.routes.get((cluster, target))):
            began = waiting.first_led_at  # no route is ever deleted, so their count gives a new id
            route = self.routes[cluster, target] = RouteRow(len(self.routes) + 1, cluster, target, *[began] * 4)
        for time, *entry in waiting.entries:
            if isinstance(entry[0], str):
                self._add_lapse(route, time, *entry)
            elif time > route.reconciled_at:
                self._add_reconciliation(route, time, *entry)
        self._note_loss(route, waiting.reconciled_at)
        route.fresh_at = max(route.fresh_at, waiting.fresh_at)
        route.watched_at = max(route.watched_at, waiting.watched_at)
        return route

    def _add_lapse(self, route: RouteRow, until: int, name: str, since: int, worst: int) -> None:
        kind = LapseKind[name]
        start = max(since, route.fresh_at if kind is LapseKind.STALE else route.watched_at)
        if (worst := min(worst if since else until, until - start)) >= _SHORTEST_LAPSE_MS:
            self.lapses.append(Lapse(route.id, kind.value, start, until, worst))

    def _add_reconciliation(
        self, route: RouteRow, time: int, previous: int, compared: int, repaired: int, held: int, names: str
    ) -> None:
        self._note_loss(route, previous)
        route.total_reconciliations += 1
        route.total_compared += compared
        route.total_repaired += repaired
        route.total_held += max(held - route.held, 0)
        route.reconciled_at, route.held = time, held
        totals = route.total_reconciliations, route.total_compared, route.total_repaired, route.total_held
        self.reconciliations.append(ReconciliationRow(route.id, time, compared, repaired, held, *totals))
        self.repairs += (Repair(time, route.id, number, *each) for number, each in enumerate(orjson.loads(names)))

    def _note_loss(self, route: RouteRow, reconciled_at: int) -> None:
        """The queue was full, or the database has been restored or replaced."""
        if reconciled_at > (since := route.reconciled_at):
            self.lapses.append(Lapse(route.id, LapseKind.UNRECORDED.value, since, reconciled_at, reconciled_at - since))
            route.reconciled_at = reconciled_at
