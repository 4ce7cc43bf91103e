"""The embedded store's history of Events. The caller allows one thread at a time."""

import secrets
import sqlite3
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import orjson

from bcs_sync.local.store.query import Record, choose_fields, filters

_KEEP_SECONDS = 15 * 86_400
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS events (
        cluster TEXT, name TEXT, version TEXT, happened INTEGER NOT NULL, added REAL NOT NULL, row BLOB NOT NULL,
        PRIMARY KEY (cluster, name, version)
    );
    CREATE INDEX IF NOT EXISTS events_by_age ON events (added);
"""
_FILTERS = (
    "id",
    "env",
    "kind",
    "level",
    "component",
    "type",
    "extraInfo.name",
    "extraInfo.namespace",
    "extraInfo.kind",
)


class EventTable:
    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql
        sql.executescript(_SCHEMA)

    def add(self, body: Any) -> bool:
        """False for a body that is no Event. A repeat has no effect."""
        match body:
            case {"clusterId": str(cluster), "eventTime": int(happened), "data": {"metadata": dict(metadata)}}:
                if not 0 <= happened < 2**37:
                    return False
            case _:
                return False
        now = time.time()
        row = body | {"_id": secrets.token_hex(12), "eventTime": _text(happened), "createTime": _text(now)}
        self._sql.execute("DELETE FROM events WHERE added < ?", [now - _KEEP_SECONDS])
        self._sql.execute(
            "INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?)",
            (
                cluster,
                str(metadata.get("name")),
                str(metadata.get("resourceVersion")),
                happened,
                now,
                orjson.dumps(row),
            ),
        )
        return True

    def find(self, query: Mapping[str, str]) -> tuple[list[Record], int]:
        """A page, newest first, and how many there are in all. Raises ValueError."""
        begin, end, offset, length = (int(query.get(name, 0)) for name in ("timeBegin", "timeEnd", "offset", "length"))
        tests = filters({name: query[name] for name in _FILTERS if name in query})
        found = [
            row
            for happened, row in self._rows(query["clusterId"])
            if (not begin or begin < happened) and (not end or happened < end) and all(test(row) for test in tests)
        ]
        # The real server also gives the time of writing, under an empty name.
        rows = (each | {"_isBcsObjectDeleted": False, "": each["createTime"]} for each in found[offset:][:length])
        return [choose_fields(each, query) for each in rows], len(found)

    def as_record(self, cluster: str, namespace: str | None, name: str | None) -> Record | None:
        """The real server keeps the last version of each among the dynamic resources."""
        versions = self._sql.execute(
            "SELECT row FROM events WHERE (cluster, name) = (?, ?) ORDER BY added", (cluster, name)
        )
        rows = [orjson.loads(row) for (row,) in versions]
        if not (rows := [each for each in rows if each["data"]["metadata"].get("namespace") == namespace]):
            return None
        times = {"createTime": rows[0]["createTime"], "updateTime": rows[-1]["createTime"]}
        return dict(rows[-1]) | times | {"namespace": namespace, "resourceType": "Event", "resourceName": name}

    def _rows(self, cluster: str) -> Iterator[tuple[int, Record]]:
        rows = self._sql.execute("SELECT happened, row FROM events WHERE cluster = ? ORDER BY happened DESC", [cluster])
        return ((happened, orjson.loads(row)) for happened, row in rows)


def _text(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:23].removesuffix(".000") + "Z"
