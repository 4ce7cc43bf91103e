"""A cluster's evidence on its way to the database. It waits in the ledger, so that no plan waits for the database."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from heapq import nsmallest
from typing import Any, NamedTuple

import orjson

from bcs_sync.ledger.base import LedgerAccess, in_chunks
from bcs_sync.model.keys import Key

_MOST_NAMES = 1000  # of one reconciliation


@dataclass(frozen=True)
class TargetEvidence:
    """What the ledger has of one target. Times are milliseconds, and 0 stands for any time before this ledger."""

    now: int
    first_led_at: int
    entries: Sequence[list[Any]]  # the oldest first
    # The entries tell all that happened up to these.
    reconciled_at: int = 0
    watched_at: int = 0
    fresh_at: int = 0
    staleness: int | None = None  # the worst since `fresh_at`, if the target has partly caught up


class WaitingEvidence(NamedTuple):
    targets: dict[str, TargetEvidence]
    stored: list[bytes]


class EvidenceQueue(LedgerAccess):
    _script_name = "bcs_sync.evidence.queue"

    def note(self, target: str, *, compared: int, repaired: Mapping[str, Set[Key]], held: int) -> None:
        """One reconciliation. `repaired` has the addresses that had drifted, by action."""
        names = nsmallest(_MOST_NAMES, ((address, action) for action, each in repaired.items() for address in each))
        counts = {"compared": compared, "repaired": sum(map(len, repaired.values())), "held": held}
        self._call("note", orjson.dumps(names), target=target, named=len(names), **counts)

    def peek(self) -> WaitingEvidence:
        """The entries stay until they are dropped."""
        now, targets, stored = self._call("peek")
        entries = defaultdict(list)
        for target, *entry in map(orjson.loads, stored):
            entries[target].append(entry)
        # A target that has left may still have entries.
        left = {name: {"first_led_at": each[0][0] - 1} for name, each in entries.items()}
        states = (left | orjson.loads(targets)).items()
        return WaitingEvidence({name: TargetEvidence(now, entries=entries[name], **it) for name, it in states}, stored)

    def drop(self, recorded: WaitingEvidence) -> None:
        for chunk in in_chunks(recorded.stored):
            self._call("drop", *chunk)
