"""A cluster's history on its way to the database: the leader appends batches, and the recorder takes them."""

from typing import NamedTuple

from bcs_sync.ledger.base import LedgerAccess
from bcs_sync.ledger.codecs import by_name


class Waiting(NamedTuple):
    batches: list[tuple[str, int, float, bytes]]  # each with its run, number, Unix time and content
    born: int
    through: int
    # The identity of the cluster that answered has not been compared with the database's yet.
    is_in_doubt: bool


class HistoryQueue(LedgerAccess):
    _script_name = "history"

    def append(self, content: bytes, *, epoch: str, run: str, number: int) -> bool:
        """False if it was refused, which ends the run."""
        return bool(self._call("append", content, epoch=epoch, run=run, number=number))

    def peek(self, enough_bytes: int) -> Waiting:
        """The oldest batches. They stay until they are dropped."""
        reply = by_name(self._call("peek", bytes=enough_bytes))
        parts = (each.split(b" ", 3) for each in reply["batches"])
        batches = [(run.decode(), int(number), int(time) / 1000, content) for time, run, number, content in parts]
        return Waiting(batches, reply["born"], reply["through"], bool(reply["in_doubt"]))

    def drop(self, recorded: Waiting, *, unwanted_run: str | None = None) -> None:
        self._call("drop", born=recorded.born, through=recorded.through, unwanted=unwanted_run)
