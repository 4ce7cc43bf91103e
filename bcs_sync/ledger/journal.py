"""The journal: the latest reconciliations of one target of one cluster that are worth telling of."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

from bcs_sync.ledger.base import LedgerAccess
from bcs_sync.ledger.servers import RedisServers

ENTRIES_KEPT = 20


class JournalEntry(NamedTuple):
    time: int
    # Alike ones in a row share an entry, which has the last one's time and outcome.
    since: int
    times: int
    outcome: dict[str, Any]


class Journal(LedgerAccess):
    _script_name = "journal"

    def __init__(self, servers: RedisServers, cluster: str, target: str) -> None:
        super().__init__(servers, cluster, target=target)

    def note(self, outcome: Mapping[str, Any], *, sameness: str | None = None) -> None:
        self._call("note", outcome=orjson.dumps(outcome).decode(), sameness=sameness, kept=ENTRIES_KEPT)

    def entries(self) -> list[JournalEntry]:
        """The oldest first."""
        stored = map(orjson.loads, self._call("entries"))
        return [
            JournalEntry(each["time"], each["since"], each["times"], orjson.loads(each["outcome"])) for each in stored
        ]
