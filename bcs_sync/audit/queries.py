"""The audit log's table."""

import json
from collections.abc import Collection

from sqlalchemy import select

from bcs_sync.audit.entries import Entry, Query
from bcs_sync.database.connection import insert, transaction
from bcs_sync.database.spec import DatabaseSpec
from bcs_sync.database.tables import audit
from bcs_sync.model.cluster_patterns import matches

_TIMEOUT_SECONDS = 10


def store(database: DatabaseSpec, entries: Collection[Entry]) -> None:
    rows = [vars(entry) | {"details": json.dumps(entry.details)} for entry in entries]
    with transaction(database, timeout=_TIMEOUT_SECONDS) as connection:
        connection.execute(insert(connection, audit).on_conflict_do_nothing(), rows)


def find(database: DatabaseSpec, query: Query) -> list[Entry]:
    """The newest first."""
    column = audit.c
    statement = select(audit).order_by(column.time.desc(), column.id.desc()).limit(query.last)
    if query.since is not None:
        statement = statement.where(column.time >= query.since)
    if query.until is not None:
        statement = statement.where(column.time <= query.until)
    if query.target:
        statement = statement.where(column.target.is_(None) | (column.target == query.target.lower()))
    if query.action:
        statement = statement.where(column.action == query.action)
    with transaction(database, read_only=True, timeout=_TIMEOUT_SECONDS) as connection:
        if query.cluster:
            named = connection.scalars(select(column.cluster).distinct())
            chosen = [each for each in named if each and matches(query.cluster, each)]
            statement = statement.where(column.cluster.is_(None) | column.cluster.in_(chosen))
        rows = connection.execute(statement).mappings()
        return [Entry(**{**row, "details": json.loads(row["details"] or "{}")}) for row in rows]
