"""What the watcher asks of a target that has other writers, such as upstream's daemons, with whom it takes turns."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from bcs_sync.model.findings import Text


@dataclass(frozen=True)
class ElectionResult:
    """An election's result for one target. Without a reason to stand by, it is our turn to write."""

    standby_reason: Text = ""
    has_other_writer: bool = False
    is_decided: bool = True
    has_failed: bool = False
    valid_until: float = field(default=math.inf, compare=False)  # on this process's monotonic clock


class Sweep(NamedTuple):
    """Other writers delete the records of these kinds, unless we rewrite each of them once in every period."""

    writers: Sequence[Text]
    kinds: Collection[str]
    period: float


class Election(Protocol):
    """For one cluster's records in one target. No method waits. It calls `Setup.notify` when its result changes."""

    def stand(self) -> None:
        """Be a candidate for a while longer."""

    def succeed(self, predecessor: str) -> None:
        """The ledger has fenced the candidate of that name, so it may be put out of the election at once."""

    def result(self) -> ElectionResult: ...

    def sweep(self) -> Sweep | None:
        """None while no other writer deletes anything."""

    def withdraw(self) -> None: ...

    def close(self) -> None:
        """Begins to leave for good."""

    def has_left(self) -> bool: ...
