"""The embedded store's records, in SQLite. The caller allows one thread at a time."""

import secrets
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from bcs_sync.errors import SyncError
from bcs_sync.local.store.events import EventTable
from bcs_sync.local.store.query import Record

_FORMAT = 1
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS records (
        cluster TEXT, type TEXT, namespace TEXT, name TEXT,
        id TEXT NOT NULL, created TEXT NOT NULL, updated TEXT NOT NULL, data BLOB NOT NULL,
        deleted INTEGER NOT NULL,
        PRIMARY KEY (cluster, type, namespace, name)
    );
    PRAGMA user_version = {_FORMAT};
"""


class RecordPath(NamedTuple):
    """In a search, None stands for any."""

    cluster: str
    type: str
    namespace: str | None
    name: str | None


class Database:
    def __init__(self, path: Path | str) -> None:
        try:
            self._sql = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
            (version,) = self._sql.execute("PRAGMA user_version").fetchone()
            if version > _FORMAT:
                raise SyncError(f"{path} has format {version}, which this release cannot read; upgrade bcs-sync")
            self._sql.executescript(_SCHEMA)
            self.events = EventTable(self._sql)
            # Deleted rows only lend their id to a revival, which need not outlive the process.
            self._sql.execute("DELETE FROM records WHERE deleted")
        except sqlite3.Error as error:
            raise SyncError(f"cannot open the embedded store {path}: {error}") from None

    def close(self) -> None:
        self._sql.close()

    def put(self, place: RecordPath, data: Any) -> bool:
        """True for the first write ever to this place."""
        new_id = secrets.token_hex(12)
        now = datetime.now(UTC).isoformat(timespec="milliseconds")[:23].rstrip("0").rstrip(".") + "Z"
        [(stored_id,)] = self._sql.execute(
            """INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO UPDATE
               SET created = iif(deleted, excluded.created, created), updated = excluded.updated,
                   data = excluded.data, deleted = 0
               RETURNING id""",
            (*place._replace(namespace=place.namespace or ""), new_id, now, now, orjson.dumps(data)),
        )
        return bool(stored_id == new_id)

    def delete(self, record: Record) -> None:
        self._sql.execute(
            "UPDATE records SET deleted = 1, data = 'null' WHERE (cluster, type, namespace, name) = (?, ?, ?, ?)",
            (record["clusterId"], record["resourceType"], record.get("namespace", ""), record["resourceName"]),
        )

    def find(self, place: RecordPath, *, skip: int = 0) -> Iterator[Record]:
        given = {column: value for column, value in place._asdict().items() if value is not None}
        conditions = " AND ".join(f"{column} = ?" for column in given)
        rows = self._sql.execute(
            f"SELECT * FROM records WHERE {conditions} AND NOT deleted ORDER BY namespace, name LIMIT -1 OFFSET ?",
            (*given.values(), skip),
        )
        for cluster, kind, namespace, name, record_id, created, updated, data, _ in rows:
            yield {
                "_id": record_id,
                "clusterId": cluster,
                **({"namespace": namespace} if namespace else {}),
                "resourceType": kind,
                "resourceName": name,
                "createTime": created,
                "updateTime": updated,
                "data": orjson.loads(data),
            }
