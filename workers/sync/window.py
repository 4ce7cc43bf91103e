"""Sends a batch with as many requests at once as the fleet's window for that target has room for."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import ceil
from typing import TypeVar

from redis import RedisError

from bcs_sync.api import Applied, WriteGate
from bcs_sync.fleet.targets import OpenTarget
from bcs_sync.ledger.pacing import Window
from workers.sync.permit import WritePermit

_Job = TypeVar("_Job")

# What has not begun by then goes back into the queue, so that the next batch is a full one.
_PATIENCE_SECONDS = 0.2
_RETRY_SECONDS = 0.05
# A target that has just served one sync so fast has no queue, and asking Redis would only cost CPU.
_PLENTY_WRITES, _PLENTY_PER_SECOND, _PLENTY_FOR_SECONDS = 4, 250, 0.25

_has_plenty_until: dict[str, float] = {}


def send_in_window(
    target: OpenTarget,
    permit: WritePermit,
    send: Callable[[Sequence[_Job], WriteGate], Applied],
    jobs: Sequence[_Job],
    *,
    width: int,
) -> Applied:
    """`width` is the most requests at once."""
    if not (timeout := target.limits.timeout):
        return send(jobs, WriteGate(width, permit.holds))
    window = Window(target.redis_servers, *target.pair, timeout=timeout)
    applied, deadline = Applied({}), time.monotonic() + _PATIENCE_SECONDS
    while jobs and (began := time.monotonic()) <= deadline and permit.holds():
        wanted = min(width, len(jobs))
        asks = wanted > 1 and began >= _has_plenty_until.get(target.name, 0)
        if not (granted := window.enter(wanted) if asks else wanted):
            permit.wait(_RETRY_SECONDS)
            continue
        count = len(jobs) if granted == wanted else granted
        part, jobs = send(jobs[:count], WriteGate(granted, permit.holds)), jobs[count:]
        applied, seconds = applied | part, time.monotonic() - began
        if asks:
            with suppress(RedisError):  # the outcomes must reach the caller, and a grant lapses by itself
                window.leave(granted, seconds=seconds / max(ceil(len(part.outcomes) / granted), 1))
        if any(part.outcomes.values()):
            break  # the caller finds out whether the target is down
        if len(part.outcomes) >= max(seconds * _PLENTY_PER_SECOND, _PLENTY_WRITES):
            _has_plenty_until[target.name] = time.monotonic() + _PLENTY_FOR_SECONDS
    return applied
