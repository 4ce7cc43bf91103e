"""An operator's side of the ledger: one target of one cluster."""

from collections.abc import Iterable

from bcs_sync.ledger.base import LedgerAccess, in_chunks
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.model.keys import Key


class Controls(LedgerAccess):
    """The watcher's next heartbeat wakes the shards that these leave work for."""

    _script_name = "operating"

    def __init__(self, servers: RedisServers, cluster: str, target: str) -> None:
        super().__init__(servers, cluster, target=target)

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
        for chunk in in_chunks(keys):
            self._call("mark", keys=[self._routed(key, one_shard) for key in chunk], rewrite=rewrite)
