"""What sources and targets raise or return. An operator reads each text, so it names the cause and no secret."""

from collections.abc import Mapping

from bcs_sync.errors import SyncError
from bcs_sync.model.findings import Finding, Text
from bcs_sync.model.keys import Key


class SourceLost(SyncError):
    """The source may have missed changes. It is closed, and a new one is opened and asked for a snapshot."""


class FoundKinds(SourceLost):
    """The cluster has kinds that its `found_kinds` lack. The source is opened again once they are among them."""

    def __init__(self, kinds: Mapping[str, str]) -> None:
        """Each comes with any text that the source needs in order to read it."""
        super().__init__(Finding("new-kinds", kinds=sorted(kinds)))
        self.kinds = dict(kinds)


class Unconvertible(Exception):
    """Trying again will not help until the object changes. Its record, if any, stays as it is."""

    address: Key | None = None

    def __init__(self, reason: Text, *, address: Key | None = None) -> None:
        """Give `address` if the record is not under the object's own key."""
        super().__init__(reason)
        self.address = address


class TargetError(SyncError):
    """A request failed, and changed nothing.

    After a failed write the target is probed. If the probe works, that record alone is tried again later. If not,
    the target is down, and gets only probes until it answers.
    """


class Refused(TargetError):
    """The server understood the request, and said no."""

    def __init__(self, message: Text, *, code: object = None) -> None:
        super().__init__(message)
        self.code = code


class NoAnswer(TargetError):
    """The request went out, and no result came back. It may have been applied, or may still be.

    The record is written again, and compared once more after `Limits.late_write_seconds`.
    """


class Throttled(TargetError):
    """The server asked to be left alone. No worker sends it anything for this many seconds."""

    def __init__(self, message: Text, *, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class Blocked(TargetError):
    """A record waits for something else, such as its parent. When that is routine, it is not reported at first."""

    def __init__(self, message: Text, *, is_routine: bool = False) -> None:
        super().__init__(message)
        self.is_routine = is_routine


class WouldReplace(TargetError):
    """The write needs to replace more than it may, and has changed nothing. A plan puts that before the guard."""

    def __init__(self, message: Text, *, may_stay: bool = False) -> None:
        """With `may_stay`, the record does for now, since its identity is among the wanted one's `alternatives`."""
        super().__init__(message)
        self.may_stay = may_stay


class Altered(TargetError):
    """The target took the record, but holds something else, whose digest this is. It is not written again."""

    def __init__(self, message: Text, *, digest: str) -> None:
        super().__init__(message)
        self.digest = digest
