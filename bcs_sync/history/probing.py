"""Finds out whether the database works, without waiting for something to record. It changes no row."""

from sqlalchemy import delete, false, update

from bcs_sync.errors import SyncError
from bcs_sync.history import sqlite
from bcs_sync.history.database import connected, identity, transaction, unusable
from bcs_sync.history.errors import DatabaseUnavailable, NoDatabaseYet
from bcs_sync.history.location import sqlite_file
from bcs_sync.history.tables import database_format, metadata
from bcs_sync.settings import Settings, state_dir

_TIMEOUT_SECONDS = 20


def probe(settings: Settings, *, timeout: float = _TIMEOUT_SECONDS) -> str:
    """Writes to it, and makes it if need be. Gives its identity."""
    with transaction(settings, timeout=timeout) as connection:
        for table in metadata.sorted_tables:  # each may be missing, locked or forbidden
            connection.execute(delete(table).where(false()))
        # There and back, since SQLite does not write a value that is there already.
        for _ in range(2):
            connection.execute(update(database_format).values(version=-database_format.c.version))
        return identity(connection)


def look_for_damage(settings: Settings, *, seconds: float) -> None:
    """Reads as much of an SQLite file as that time allows."""
    if sqlite_file(settings):
        with transaction(settings, read_only=True, timeout=seconds + _TIMEOUT_SECONDS) as connection:
            if not sqlite.is_intact(connection.connection.driver_connection, seconds):
                raise unusable(settings, sqlite.DAMAGED)


def require_usable(settings: Settings, *, seconds: float) -> bool:
    """For `check`, so it makes nothing. False if the fleet has yet to make the database."""
    if settings.history.url is None:
        try:
            state_dir.require_own(settings)
        except SyncError as error:
            raise DatabaseUnavailable(f"the database cannot be made: {error}") from None
    try:
        with transaction(settings, read_only=True):
            pass
    except NoDatabaseYet:
        _require_creatable(settings)
        return False
    probe(settings)
    look_for_damage(settings, seconds=seconds)
    return True


def _require_creatable(settings: Settings) -> None:
    if not (file := sqlite_file(settings)):
        with connected(settings, False, _TIMEOUT_SECONDS) as connection:
            connection.exec_driver_sql("CREATE TABLE bcs_sync_check (n integer)")
            connection.rollback()
        return
    # The fleet makes state_dir, but no other folder.
    folder = file.parent if settings.history.url else next(each for each in file.parents if each.exists())
    if obstacle := sqlite.obstacle_in(folder):
        raise unusable(settings, obstacle)
