"""Finds the records that something else has written since the last plan, even if it wrote just what we would. Pure.

No two clocks are compared. A record is new if its time is past the newest of the last listing, and it is ours if we
wrote it after that listing began.
"""

from collections.abc import Callable, Collection, Mapping

from bcs_sync.api.target import Record
from bcs_sync.ledger.planning import Findings
from bcs_sync.model.keys import Key


class OtherWriter:
    def __init__(self, last: Findings, began: int) -> None:
        self._last, self._began = last, began
        self._newest = last.newest_write
        self._written_since: set[Key] = set()

    def see(self, record: Record) -> None:
        if record.written_at is not None:
            if self._last.newest_write and record.written_at > self._last.newest_write:
                self._written_since.add(record.address)
            self._newest = max(self._newest, record.written_at)

    def findings(
        self, unselected: Mapping[str, int], not_written_by_us: Callable[[Collection[Key], int], set[Key]]
    ) -> Findings:
        theirs = not_written_by_us(self._written_since, self._last.began)
        return Findings(
            unselected=dict(unselected),
            began=self._began,
            newest_write=self._newest,
            rewritten=len(theirs),
            example=min(theirs, default=""),
            plans_with_rewrites=self._last.plans_with_rewrites + 1 if theirs else 0,
        )
