"""Takes audit entries to the database. Any number of workers may do so at once."""

import logging
import socket
from contextlib import suppress

from redis import RedisError

from bcs_sync.audit import queue as audit
from bcs_sync.database.spec import DatabaseUnavailable
from bcs_sync.errors import SyncError
from bcs_sync.logs import LogOnce
from bcs_sync.settings import Settings

_log_once = LogOnce(logging.getLogger(__name__))


def deliver(settings: Settings) -> bool:
    """False when entries still wait for the database."""
    waiting = audit.spooled(settings)
    with suppress(RedisError, SyncError):  # others say what is wrong with Redis
        waiting += audit.in_outbox(settings)
    if not (entries := {each.id: each for each in waiting}.values()):
        return True
    from bcs_sync.audit.queries import store  # noqa: PLC0415 (only now is SQLAlchemy needed)

    try:
        store(settings.database, entries)
    except DatabaseUnavailable as error:
        with suppress(OSError, SyncError):  # so that they also outlast Redis
            audit.spool(settings, entries)
        _log_once.report("audit", f"{error}; the entries wait")
        count = "1 audit entry waits" if len(entries) == 1 else f"{len(entries):,} audit entries wait"
        with suppress(RedisError, SyncError):
            audit.note_problem(settings, f"{count}, since {error}")
        return False
    _log_once.clear("audit")
    host = f" on {socket.gethostname()}" if settings.database.file else ""
    with suppress(RedisError, SyncError):
        audit.note_stored(settings, entries, settings.database.name + host)
    return True
