"""A connection to an SQLite file."""

import errno
import os
import resource
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from bcs_sync.database.spec import LOCKED, NoDatabaseYet
from bcs_sync.model.findings import Finding, Text

DIALECT = "sqlite://"
Error = sqlite3.Error
DAMAGED = Finding("database-damaged")

_LOCK_SECONDS = 10
# As much as SQLite needs to open a file, and to store a batch.
_TRIAL_BYTES = 256 * 1024


@contextmanager
def connect(file: Path, *, read_only: bool, timeout: float) -> Iterator[tuple[sqlite3.Connection, Callable[[], None]]]:
    """A connection, and a function with which another thread ends its work."""
    if not file.exists():
        if read_only:
            raise NoDatabaseYet(Finding("database-absent", name=str(file)))
        os.close(os.open(file, os.O_CREAT | os.O_WRONLY, 0o600))
    timeout = min(timeout, _LOCK_SECONDS)
    with closing(sqlite3.connect(file, timeout=timeout, isolation_level=None)) as connection:
        if not read_only:
            _use_write_ahead_log(connection, time.monotonic() + timeout)
        yield connection, connection.interrupt


def cause_of(error: BaseException, file: Path) -> Text | None:
    """SQLite often says only "disk I/O error" or "unable to open database file", so this asks the disk."""
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_BUSY:
            return LOCKED
        case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
            return DAMAGED
        case sqlite3.SQLITE_READONLY:
            return obstacle_in(file.parent) or Finding("database-read-only")
        case sqlite3.SQLITE_IOERR if (limit := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) != resource.RLIM_INFINITY:
            return Finding("database-size-limit", error=str(error), limit=limit)
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR | sqlite3.SQLITE_CANTOPEN:
            return obstacle_in(file.parent) or (None if os.access(file, os.R_OK) else Finding("database-forbidden"))
    return None


def obstacle_in(folder: Path) -> Text | None:
    """Why a file cannot be written there. The trial leaves nothing behind."""
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(_TRIAL_BYTES))
    except OSError as error:
        return Finding("database-disk-full") if error.errno == errno.ENOSPC else f"{error.strerror}: {folder}"
    return None


def is_intact(connection: Any, seconds: float) -> bool:
    """As far as can be read in that time."""
    deadline = time.monotonic() + seconds
    connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
    try:
        return bool(connection.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)])
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
            raise
        return True
    finally:
        connection.set_progress_handler(None, 0)


def _use_write_ahead_log(connection: sqlite3.Connection, deadline: float) -> None:
    """Readers then never wait for the writer. SQLite does not itself wait for the lock that this needs."""
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
