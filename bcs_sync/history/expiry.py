"""Removes what is older than `keep_days`."""

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, select

from bcs_sync.database.connection import lock
from bcs_sync.database.tables import LASTS, changes, gaps, image_sets, recordings, spans
from bcs_sync.history.recording import RECORDING_LOCK

_ROWS_AT_ONCE = 5000


def expire_some(connection: Connection, before: float) -> bool:
    """Few enough for a short transaction. True when nothing is left to remove."""
    lock(connection, RECORDING_LOCK)
    # Nobody has watched these clusters since, so nothing will ever end what lasts of them.
    departed = select(recordings.c.cluster).where(recordings.c.time < before)
    counts = [_delete_some(connection, changes, changes.c.time < before)]
    for table in (spans, gaps):
        counts.append(_delete_some(connection, table, table.c.until < before))
        counts.append(_delete_some(connection, table, (table.c.until == LASTS) & table.c.cluster.in_(departed)))
    if max(counts) == _ROWS_AT_ONCE:
        return False
    connection.execute(delete(recordings).where(recordings.c.time < before))
    connection.execute(delete(image_sets).where(~exists().where(spans.c.image_set == image_sets.c.id)))
    return True


def _delete_some(connection: Connection, table: Table, condition: ColumnElement[bool]) -> int:
    some = select(table.c.id).where(condition).limit(_ROWS_AT_ONCE)
    return connection.execute(delete(table).where(table.c.id.in_(some))).rowcount
