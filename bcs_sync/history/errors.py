"""What using the database raises."""

from bcs_sync.errors import SyncError

LOCKED = "another program has locked it"


class DatabaseUnavailable(SyncError):
    """The database cannot be used now. The text names it and the cause, and holds no password."""


class NoDatabaseYet(DatabaseUnavailable):
    """Nothing has been written to it so far. Only a reader meets this, since a writer makes the database."""
