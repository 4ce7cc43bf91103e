"""Waits for the writes that an operator's request has queued, so that its outcome can say what became of them."""

import time
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import Any

from bcs_sync.fleet import presence, task_names
from bcs_sync.fleet.routes import Route
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.inspecting import Inspector
from bcs_sync.ledger.reading import TargetState
from bcs_sync.model.findings import Finding
from bcs_sync.model.keys import Key

_NAMED = 20
_POLL_SECONDS = 0.05
# Time for a few more tries, as for a record whose parent is just being made.
_RETRY_SECONDS = 2
_STALLED_SECONDS = 15
# Nothing is broken, and the writes follow by themselves or on the operator's word.
_HARMLESS = ("waits-held", "waits-paused", "waits-standing-by", "waits-throttled")


@dataclass(frozen=True)
class Unwritten:
    by_reason: Mapping[Finding, Set[Key]] = field(default_factory=dict)

    @property
    def keys(self) -> set[Key]:
        return {key for keys in self.by_reason.values() for key in keys}

    def renamed(self, names: Mapping[Key, Key]) -> "Unwritten":
        return Unwritten({reason: {names.get(key, key) for key in keys} for reason, keys in self.by_reason.items()})

    def outcome(self, written: Finding) -> dict[str, Any]:
        """`written` tells of the others."""
        if not self.by_reason:
            return {"summary": written}
        waits = [Finding("still-waiting", count=len(keys), reason=reason) for reason, keys in self.by_reason.items()]
        summary = Finding("errors", error=[written, *waits])
        outcome = {"summary": summary, "waiting": len(self.keys), "waiting_because": list(self.by_reason)}
        outcome["unwritten"] = nsmallest(_NAMED, self.keys)
        return outcome if all(each.code in _HARMLESS for each in self.by_reason) else outcome | {"error": summary}


def await_writes(route: Route, keys: Iterable[Key], *, one_shard: bool) -> Unwritten:
    """Returns once each of these queued keys is settled, or has failed, or cannot be written for now."""
    if not (left := set(keys)):
        return Unwritten()
    ledger = Inspector(route.redis_servers, route.cluster.id)
    queued_by = moved_at = ledger.source().now
    held = left & ledger.holds(route.name).keys()
    left -= held
    while True:
        began = time.monotonic()
        # In this order, since a key that fails goes from the first to the second.
        untried = ledger.untried(route.name, left, queued_by=queued_by, one_shard=one_shard)
        tried = left - untried
        failures = {key: each for key, each in ledger.failures(route.name).items() if key in tried}
        state, now = ledger.target(route.name), ledger.source().now
        if not state.planned:  # an emptied ledger has no queue, and that proves no write
            untried, failures = left, {}
        if len(untried) + len(failures) < len(left):
            left, moved_at = untried | failures.keys(), now
        elif untried and now - state.lag * 1000 <= queued_by:  # they stand in line behind older changes
            moved_at = max(moved_at, state.written_at or 0)
        still = (now - moved_at) / 1000
        obstacle = _why_not_written(route, state, still) if untried else None
        if obstacle or not left or (not untried and still > _RETRY_SECONDS):
            break
        # Asking about many keys must leave Redis to the syncs.
        time.sleep(max(_POLL_SECONDS, 3 * (time.monotonic() - began)))
    by_reason: dict[Finding, Set[Key]] = {obstacle: untried} if obstacle else {}
    if failures:
        by_reason[Finding("waits-failing", key=min(failures), error=failures[min(failures)].error)] = failures.keys()
    if held:
        by_reason[Finding("waits-held")] = held
    return Unwritten(by_reason)


def _why_not_written(route: Route, state: TargetState, still: float) -> Finding | None:
    """`still` is the seconds for which the queue has not moved."""
    if state.paused_at:
        return Finding("waits-paused", *route.pair)
    if not state.has_turn:
        return Finding("waits-standing-by", reason=state.standby_reason or Finding("watcher-stalled"))
    if error := state.down or (not state.planned and state.plan_error):
        return Finding("waits-down", error=error)
    if still > _STALLED_SECONDS:
        if state.throttled:
            return Finding("waits-throttled", error=state.throttled)
        return Finding("waits-stalled", age=still)
    if still > _RETRY_SECONDS and not _is_served(route):
        return Finding("waits-no-worker", *route.pair)
    return None


def _is_served(route: Route) -> bool:
    queues = {task_names.shard_queue(route.name, shard) for shard in range(route.redis_servers.shards)}
    return any(queues.intersection(each.queues) for each in presence.living(redis_client.connect(route.redis_servers)))
