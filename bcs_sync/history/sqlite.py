"""A connection to an SQLite file."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bcs_sync.history.errors import NoDatabaseYet

DIALECT = "sqlite://"
Error = sqlite3.Error


@contextmanager
def connect(file: Path, *, read_only: bool, timeout: float) -> Iterator[tuple[sqlite3.Connection, Callable[[], None]]]:
    """A connection, and a function with which another thread ends its work."""
    if not file.exists():
        if read_only:
            raise NoDatabaseYet(f"the database {file} does not exist")
        os.close(os.open(file, os.O_CREAT | os.O_WRONLY, 0o600))
    with closing(sqlite3.connect(file, timeout=timeout, isolation_level=None)) as connection:
        if not read_only:
            _use_write_ahead_log(connection, time.monotonic() + timeout)
        yield connection, connection.interrupt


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
