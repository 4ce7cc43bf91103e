"""What the watcher asks of a source."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from bcs_sync.model.keys import Key
from bcs_sync.model.objects import Change, Coverage


class Delivery(NamedTuple):
    changes: list[Change]
    # Given when a snapshot ends with these changes, and whenever it has changed since.
    coverage: Coverage | None = None
    # The source may have missed something, and asks for `begin_snapshot`.
    wants_snapshot: bool = False
    # What is wrong just now, without stopping the source. `status` shows it.
    problems: Sequence[str] = ()


class Source(Protocol):
    """One cluster's objects. Its methods are called one at a time, though not always from the same thread."""

    def begin_snapshot(self, known: Collection[Key]) -> None:
        """Later polls must deliver every object again, changed or not, and then a coverage.

        `known` are the objects that were there last time. One that the snapshot lacks faces the guard, so do not
        deliver it as deleted. It should return at once.
        """

    def poll(self, timeout: float) -> Delivery:
        """The next changes, waiting at most about `timeout` seconds for the first.

        The last change delivered for a key must be the newest. Deliver a deletion only if you saw it happen, since
        the guard does not hold those. Raise SourceLost when changes may have been missed. Any other exception has
        the same effect, but its text is not shown.
        """

    def close(self) -> None:
        """Ends its threads and connections. No other call follows."""
