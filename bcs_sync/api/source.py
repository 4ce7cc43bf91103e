"""What the watcher asks of a source."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from bcs_sync.errors import SyncError
from bcs_sync.model.keys import Key
from bcs_sync.model.objects import Change, Coverage


class SourceLost(SyncError):
    """The source may have missed changes. Close it and open a new one."""


class Delivery(NamedTuple):
    changes: list[Change]
    # Given when a snapshot ends with these changes, and whenever it has changed since.
    coverage: Coverage | None = None
    wants_snapshot: bool = False
    # What is wrong just now, without stopping the source.
    problems: Sequence[str] = ()


class Source(Protocol):
    def begin_snapshot(self, known: Collection[Key]) -> None:
        """Deliver every object again, changed or not, and then a coverage. `known` were there last time."""

    def poll(self, timeout: float) -> Delivery:
        """The next changes, in order, waiting at most about `timeout`. May raise SourceLost."""

    def close(self) -> None: ...
