"""A connection to PostgreSQL."""

import math
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import unquote

import psycopg

from bcs_sync.database.spec import POSTGRESQL

DIALECT = "postgresql+psycopg://"
Error = psycopg.Error


@contextmanager
def connect(url: str, *, timeout: float) -> Iterator[tuple[psycopg.Connection[Any], Callable[[], None]]]:
    """A connection, and a function with which another thread ends its work, even if the server hangs."""
    login, _, place = url.removeprefix(POSTGRESQL).rpartition("@")
    user, _, password = login.partition(":")
    try:
        options: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(POSTGRESQL + place)
    except psycopg.ProgrammingError:  # its words may quote a password among the options
        raise psycopg.ProgrammingError("history.url has an option that PostgreSQL does not know") from None
    options |= {name: unquote(value) for name, value in (("user", user), ("password", password)) if value}
    options = {"application_name": "bcs-sync", "client_encoding": "utf8", **options}
    options["connect_timeout"] = math.ceil(timeout)
    # A pooler such as PgBouncer may not keep prepared statements.
    with (
        closing(psycopg.connect(prepare_threshold=None, **options)) as connection,
        socket.socket(fileno=os.dup(connection.fileno())) as wire,
    ):

        def interrupt() -> None:
            with suppress(OSError):
                wire.shutdown(socket.SHUT_RDWR)

        yield connection, interrupt
