"""Where the database is."""

from pathlib import Path

from bcs_sync.settings import Settings
from bcs_sync.settings.history import POSTGRESQL, SQLITE

DEFAULT_FILE = "history.db"


def sqlite_file(settings: Settings) -> Path | None:
    """None for PostgreSQL."""
    if settings.history.url is None:
        return settings.state_dir / DEFAULT_FILE
    url = settings.history.url.get_secret_value()
    return Path(url.removeprefix(SQLITE)) if url.startswith(SQLITE) else None


def database_name(settings: Settings) -> str:
    """For messages. It lacks the login and the options, either of which can hold a password."""
    if settings.history.url is None or sqlite_file(settings):
        return str(sqlite_file(settings))
    place = settings.history.url.get_secret_value().removeprefix(POSTGRESQL).rpartition("@")[2]
    return POSTGRESQL + place.partition("?")[0]
