"""Takes the history from the clusters' queues to the database, and removes what is older than `keep_days`."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from redis import RedisError
from sqlalchemy import ColumnElement, Connection, Table, delete, exists, select

from bcs_sync.database.connection import lock, transaction
from bcs_sync.database.spec import DatabaseSpec, DatabaseUnavailable
from bcs_sync.database.tables import LASTS, changes, gaps, image_sets, recordings, spans
from bcs_sync.errors import SyncError
from bcs_sync.history.queue import HistoryQueue, WaitingBatches
from bcs_sync.history.recording import RECORDING_LOCK, record
from bcs_sync.ledger.servers import RedisServers

_BYTES_PER_TRANSACTION = 64 * 1024
_TRANSACTION_SECONDS = 20
_ROWS_AT_ONCE = 5000


def drain(
    servers: RedisServers, database: DatabaseSpec, clusters: Iterable[str], restore: Callable[[Collection[str]], None]
) -> bool:
    """One round through the queues. True if more is waiting. `restore` gives clusters their decisions back."""
    taken: dict[str, WaitingBatches] = {}
    size, has_more = 0, False
    for cluster in clusters:
        queue = HistoryQueue(servers, cluster)
        try:
            # An emptied ledger trusts whoever answers first. Restoring its identity drops what another cluster said.
            if (waiting := queue.peek(_BYTES_PER_TRANSACTION)).batches and waiting.is_in_doubt:
                restore([cluster])
                waiting = queue.peek(_BYTES_PER_TRANSACTION)
        except DatabaseUnavailable:
            raise
        except (RedisError, SyncError):
            continue  # `status` says why its ledger cannot be read
        if waiting.batches and not waiting.is_in_doubt:
            taken[cluster] = waiting
            size += sum(len(each.packed) for each in waiting.batches)
        if size >= _BYTES_PER_TRANSACTION:
            _store(servers, database, taken)
            taken, size, has_more = {}, 0, True
    if taken:
        _store(servers, database, taken)
    return has_more


def _store(servers: RedisServers, database: DatabaseSpec, taken: dict[str, WaitingBatches]) -> None:
    batches = {cluster: waiting.batches for cluster, waiting in taken.items()}
    with transaction(database, timeout=_TRANSACTION_SECONDS) as connection:
        broken = record(connection, batches)
    for cluster, waiting in taken.items():
        with suppress(RedisError, SyncError):  # the batches then come again, and are known
            HistoryQueue(servers, cluster).drop(waiting, unwanted_run=broken.get(cluster))


def expire_some(database: DatabaseSpec, before: float) -> bool:
    """Few enough for a short transaction. True when nothing is left to remove."""
    with transaction(database, timeout=_TRANSACTION_SECONDS) as connection:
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
