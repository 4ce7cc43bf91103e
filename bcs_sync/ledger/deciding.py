"""The ledger's side of a cluster's decisions, and of an operator's triggers for one of its targets."""

from collections.abc import Iterable

import orjson

from bcs_sync.database.memory import VERSION, ClusterMemory
from bcs_sync.ledger.base import LedgerAccess, TargetAccess
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.model.keys import Key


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

    def exchange(self, memory: ClusterMemory, database: str, *, last_read_at: int = 0) -> ClusterMemory:
        """Takes back from the memory what the ledger has lost, and returns it with the ledger's decisions.

        `database` is the identity of the one that has the memory, and `last_read_at` is from before that was read.
        """
        read_at, text = self._call("exchange", copy=memory, database=database, last_read_at=last_read_at)
        decisions = orjson.loads(text) | {"version": VERSION, "read_at": read_at}
        return memory.with_decisions_of(ClusterMemory.decode(decisions))


class Controls(TargetAccess):
    """The watcher's next heartbeat wakes the shards that these leave work for."""

    _script_name = "operating"

    def pause(self) -> bool:
        """False when it was paused already."""
        return bool(self._call("pause"))

    def resume(self) -> bool:
        """False when it was not paused."""
        return bool(self._call("resume"))

    def is_unheard(self) -> bool:
        return bool(self._call("is_unheard"))

    def is_writing(self) -> bool:
        return bool(self._call("is_writing"))

    def mark(self, keys: Iterable[Key], *, rewrite: bool = False, one_shard: bool = False) -> None:
        """With `rewrite`, a record is sent even if the target is believed to hold it."""
        self._for_keys("mark", keys, one_shard=one_shard, rewrite=rewrite)
