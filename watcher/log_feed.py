"""Takes a source's log to the ledger, in batches."""

from collections.abc import Sequence

from bcs_sync.api.source import LogEntry
from bcs_sync.fleet.sources import OpenSource
from bcs_sync.ledger.base import BYTES_PER_CALL, KEYS_PER_CALL
from bcs_sync.ledger.log import Appended, LogLedger
from watcher.shared import Shared


class LogFeed:
    def __init__(self, cluster: str, targets: Sequence[str], shared: Shared) -> None:
        self._cluster, self._shared = cluster, shared
        self._ledgers = {target: LogLedger(shared.installation.redis_servers, cluster, target) for target in targets}
        self._last = [Appended()]
        self._entries: list[LogEntry] = []
        self._bytes = 0
        self._had_caught_up = self._again = False

    def step(self, source: OpenSource, *, may_wait: bool) -> None:
        """A few entries wait for the heartbeat, and an idle log costs no call."""
        if not self._ledgers:
            return
        room = max(min(each.room for each in self._last) - len(self._entries), 0)
        entries, has_caught_up = source.read_log(room, again=self._again)
        self._entries, self._again = [*self._entries, *entries], False
        self._bytes += sum(len(content) for _, content in entries)
        has_news = self._entries or has_caught_up != self._had_caught_up or not all(each.is_idle for each in self._last)
        if (has_news and not may_wait) or len(self._entries) >= KEYS_PER_CALL or self._bytes >= BYTES_PER_CALL:
            self._append(has_caught_up)

    def _append(self, has_caught_up: bool) -> None:
        self._last = []
        for target, ledger in self._ledgers.items():
            self._last.append(appended := ledger.append(self._entries, has_caught_up=has_caught_up))
            if appended.needs_task:
                self._shared.sender.wake_log(self._cluster, target)
        self._entries, self._bytes, self._had_caught_up = [], 0, has_caught_up
        self._again = any(each.again for each in self._last)
