"""The ledger's side of a cluster's decisions."""

from collections.abc import Iterable
from typing import Any

from bcs_sync.database.memory import Copy, Decisions
from bcs_sync.ledger.base import LedgerAccess
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.model.findings import Text, load_text


class DecisionLedger(LedgerAccess):
    _script_name = "deciding"

    def __init__(self, servers: RedisServers, cluster: str, targets: Iterable[str] = ()) -> None:
        """`exchange` covers these targets. One that has left the settings keeps its pause."""
        super().__init__(servers, cluster, targets=[*targets, "autoscaler"])

    def trust(self) -> str | None:
        """Returns the identity, which is empty if the cluster has none, or None if it was trusted already."""
        identity = self._call("trust")
        return None if identity is None else identity.decode()

    def read_at(self) -> int:
        """When a copy was last taken. 0 if none has been since the ledger was empty."""
        return int(self._call("read_at"))

    def exchange(self, kept: Copy) -> Copy:
        """Takes back from `kept` what the ledger has lost, and returns a new copy."""
        decisions = kept.decisions if kept.read_at > self.read_at() else None
        read_at, text = self._call("exchange", copy=decisions, read_at=kept.read_at)
        return Copy(Decisions.decode(text), read_at)

    def reasons(self) -> dict[str, Text]:
        """By kind, why the brake holds deletions."""
        stored: Any = self._redis.hgetall(self._at("decisions"))
        return {
            name[4:].decode(): load_text(text.decode()) for name, text in stored.items() if name.startswith(b"why:")
        }
