"""The entries `hold` and `release`, one for each burst.

The ledger notes each start and end of a hold, and the plan that follows makes entries of those notes. A burst that is
still growing keeps its notes and its id, so the next plan's entry replaces this one's.
"""

import socket
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import blake2b
from typing import NamedTuple

from bcs_sync.audit import queue
from bcs_sync.audit.entries import Entry
from bcs_sync.database.memory import ClusterMemory
from bcs_sync.ledger import clock
from bcs_sync.ledger.base import LedgerAccess, in_chunks
from bcs_sync.ledger.codecs import decode_hold
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.model.findings import Finding, Text, dump_text
from bcs_sync.model.holds import Hold, causes_by_kind
from bcs_sync.model.keys import Key

# A burst ends with a pause, or once it has lasted long.
_PAUSE_MS, _LONGEST_MS = 10_000, 300_000
_BEGAN = "began"
_ENDINGS = {
    "returned": Finding("released-returned"),
    "approved": Finding("released-approved"),
    "deleted": Finding("released-deleted"),
    "gone": Finding("released-gone"),
    "needless": Finding("released-needless"),
    "retired": Finding("released-retired"),
}


class _Note(NamedTuple):
    time: int
    address: Key
    field: Key
    hold: Hold


@contextmanager
def auditing_holds(servers: RedisServers, cluster: str, target: str) -> Iterator[None]:
    """Around a plan, under its lease. The watcher's holds do not wait for it, since a listing can take long or fail."""
    notes = _Notes(servers, cluster)
    notes.record(target)
    yield
    notes.record(target)


def retired_holds(cluster: str, memory: ClusterMemory, now: float) -> list[Entry]:
    """For a cluster that is retired as a whole, and may have no ledger any more."""
    entries = []
    for target, by_hold in memory.holds.items():
        holds = {Key(each): decode_hold(Key(each), hold.encode()) for hold in by_hold for each in by_hold[hold]}
        entries.append(_entry(cluster, target, "retired", round(now * 1000), holds))
    return entries


class _Notes(LedgerAccess):
    def record(self, target: str) -> None:
        if not self._redis.exists(notes_key := self._at(target, "hold-notes")):
            return
        now = clock.now(self._servers) * 1000
        by_change: dict[str, list[_Note]] = defaultdict(list)
        for field, stored in dict(self._scan(target, "hold-notes")).items():
            time, change, address = field.split(" ", 2)
            by_change[change].append(_Note(int(time), Key(address), field, decode_hold(Key(address), stored)))
        for change, notes in by_change.items():
            for burst in _bursts(notes):
                holds = {each.address: each.hold for each in burst}
                queue.add(self._servers, [_entry(self._cluster, target, change, burst[0].time, holds)])
                for chunk in in_chunks(burst if now - burst[-1].time > _PAUSE_MS else ()):
                    self._redis.hdel(notes_key, *(each.field for each in chunk))


def _bursts(notes: Iterable[_Note]) -> Iterator[list[_Note]]:
    burst: list[_Note] = []
    for note in sorted(notes):
        if burst and (note.time - burst[-1].time > _PAUSE_MS or note.time - burst[0].time > _LONGEST_MS):
            yield burst
            burst = []
        burst.append(note)
    yield burst


def _entry(cluster: str, target: str, change: str, time: int, holds: dict[Key, Hold]) -> Entry:
    """`change` is "began", or how these holds ended. The time is in milliseconds."""
    causes = list(dict.fromkeys(causes_by_kind(holds).values()))
    details: dict[str, Text]
    if change == _BEGAN:
        action, details = "hold", {"summary": Finding("holds-began", count=len(holds), causes=causes)}
    else:
        summary = Finding("holds-ended", count=len(holds), how=_ENDINGS[change], causes=causes)
        action, details = "release", {"summary": summary, "ended": change}
    return Entry(
        id=blake2b(repr((cluster, target, change, time)).encode(), digest_size=16).hexdigest(),
        time=time / 1000,
        actor="fleet",
        origin=dump_text(Finding("origin-on", means="worker", host=socket.gethostname())),
        action=action,
        cluster=cluster,
        target=target,
        details={**details, "names": sorted(holds)},
    )
