"""What the watcher asks of a source."""

from typing import NamedTuple, Protocol

from bcs_sync._objects import Change, Coverage
from bcs_sync.errors import SyncError


class SourceLost(SyncError):
    """The source may have missed changes. Close it and open a new one."""


class Delivery(NamedTuple):
    changes: list[Change]
    # Given when a snapshot ends with these changes, and whenever it has changed since.
    coverage: Coverage | None = None


class Source(Protocol):
    def begin_snapshot(self) -> None:
        """Deliver every object again, changed or not, and then a coverage."""

    def poll(self, timeout: float) -> Delivery:
        """The next changes, in order, waiting at most about `timeout`. May raise SourceLost."""

    def close(self) -> None: ...
