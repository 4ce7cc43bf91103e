"""Where the database is, and what using it raises."""

import socket
from dataclasses import dataclass, field
from pathlib import Path

from bcs_sync.errors import SyncError
from bcs_sync.model.findings import Finding

SQLITE, POSTGRESQL = "sqlite:///", "postgresql://"
DEFAULT_FILE = "history.db"
LOCKED = Finding("database-locked")


@dataclass(frozen=True)
class DatabaseSpec:
    url: str | None = field(repr=False)  # None for the default file
    state_dir: Path
    keep_days: float = 30
    audit_keep_days: float = 400

    @property
    def file(self) -> Path | None:
        """None for PostgreSQL."""
        if self.url is None:
            return self.state_dir / DEFAULT_FILE
        return Path(self.url.removeprefix(SQLITE)) if self.url.startswith(SQLITE) else None

    @property
    def name(self) -> str:
        """For messages. It lacks the login and the options, either of which can hold a password."""
        if self.url is None or self.file:
            return str(self.file)
        return POSTGRESQL + self.url.removeprefix(POSTGRESQL).rpartition("@")[2].partition("?")[0]

    @property
    def place(self) -> str:
        """Unlike its name, this differs between two hosts that each have a file."""
        return f"{self.name} on {socket.gethostname()}" if self.file else self.name


class DatabaseUnavailable(SyncError):
    """The database cannot be used now. The text names it and the cause, and holds no password."""


class NoDatabaseYet(DatabaseUnavailable):
    """Nothing has been written to it so far. Only a reader meets this, since a writer makes the database."""
