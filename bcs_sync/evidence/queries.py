"""Sums up a period of the evidence: the database's rows, together with those that it still lacks."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, case, func, select

from bcs_sync.database.tables import lapses, reconciliations, repairs, routes
from bcs_sync.evidence.rows import Lapse, LapseKind, ReconciliationRow, Repair, Rows


@dataclass
class Figures:
    """Of one route. Times are milliseconds."""

    first: ReconciliationRow | None = None
    last: ReconciliationRow | None = None
    staleness: int = 0
    unwatched: int = 0

    def counts(self) -> dict[str, int]:
        if not ((first := self.first) and (last := self.last)):
            return dict.fromkeys(("reconciliations", "compared", "repaired", "held"), 0)
        return {
            "reconciliations": 1 + last.total_reconciliations - first.total_reconciliations,
            "compared": first.compared + last.total_compared - first.total_compared,
            "repaired": first.repaired + last.total_repaired - first.total_repaired,
            "held": first.held + last.total_held - first.total_held,
        }


@dataclass
class Period:
    since: int
    until: int
    figures: dict[int, Figures]  # for the routes that are asked about
    # At least the newest `limit` of each, in no order.
    repairs: list[Repair] = field(default_factory=list)
    unwatched: list[Lapse] = field(default_factory=list)
    unrecorded: set[int] = field(default_factory=set)  # routes

    def read(self, connection: Connection, limit: int) -> None:
        for end, which in (("first", func.min), ("last", func.max)):
            for row in self._reconciliations(connection, which):
                setattr(self.figures[row.route], end, row)
        start = case((lapses.c.since < self.since, self.since), else_=lapses.c.since)
        end_at = case((lapses.c.until > self.until, self.until), else_=lapses.c.until)
        # Staleness goes on counting from before the period, but not past its end.
        worst = case((lapses.c.worst > end_at - lapses.c.since, end_at - lapses.c.since), else_=lapses.c.worst)
        for route, value in self._by_route(connection, LapseKind.STALE, func.max(worst)).items():
            self.figures[route].staleness = value
        for route, value in self._by_route(connection, LapseKind.UNWATCHED, func.sum(end_at - start)).items():
            self.figures[route].unwatched = value
        self.unrecorded.update(self._by_route(connection, LapseKind.UNRECORDED, func.count()))

        found = select(*lapses.c[Lapse._fields]).where(*self._overlapping(LapseKind.UNWATCHED))
        self.unwatched += map(Lapse._make, connection.execute(found.order_by(lapses.c.until.desc()).limit(limit)))
        in_period = repairs.c.time.between(self.since, self.until)
        found = select(*repairs.c[Repair._fields]).where(in_period, _among(repairs.c.route, self.figures))
        self.repairs += map(Repair._make, connection.execute(found.order_by(repairs.c.time.desc()).limit(limit)))

    def add(self, rows: Rows) -> None:
        """They are later than all that `read` has found."""
        for row in rows.reconciliations:
            if (figures := self.figures.get(row.route)) and self.since <= row.time <= self.until:
                figures.first, figures.last = figures.first or row, row
        self.repairs += (it for it in rows.repairs if it.route in self.figures and self.since <= it.time <= self.until)
        for lapse in rows.lapses:
            if not (figures := self.figures.get(lapse.route)) or lapse.until <= self.since or lapse.since >= self.until:
                continue
            end = min(lapse.until, self.until)
            if lapse.kind == LapseKind.STALE:
                figures.staleness = max(figures.staleness, min(lapse.worst, end - lapse.since))
            elif lapse.kind == LapseKind.UNWATCHED:
                figures.unwatched += end - max(lapse.since, self.since)
                self.unwatched.append(lapse)
            else:
                self.unrecorded.add(lapse.route)

    def _reconciliations(self, connection: Connection, which: Any) -> list[ReconciliationRow]:
        """Each route's first or last one."""
        times = reconciliations.alias().c
        time = select(which(times.time)).where(times.route == routes.c.id, times.time.between(self.since, self.until))
        is_it = (reconciliations.c.route == routes.c.id) & (reconciliations.c.time == time.scalar_subquery())
        joined = routes.outerjoin(reconciliations, is_it)  # outer, so that no database begins with the large table
        found = select(*reconciliations.c[ReconciliationRow._fields]).select_from(joined)
        rows = connection.execute(found.where(_among(routes.c.id, self.figures)))
        return [ReconciliationRow(*row) for row in rows if row.route]

    def _overlapping(self, kind: LapseKind) -> list[ColumnElement[bool]]:
        in_period = [lapses.c.until > self.since, lapses.c.since < self.until]
        return [lapses.c.kind == kind.value, *in_period, _among(lapses.c.route, self.figures)]

    def _by_route(self, connection: Connection, kind: LapseKind, figure: ColumnElement[Any]) -> dict[int, int]:
        found = select(lapses.c.route, figure).where(*self._overlapping(kind)).group_by(lapses.c.route)
        return {route: int(value) for route, value in connection.execute(found)}


def _among(column: ColumnElement[int], ids: Collection[int]) -> ColumnElement[bool]:
    return column.in_(bindparam(None, list(ids), literal_execute=True))
