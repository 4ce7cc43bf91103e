"""The entries of refused requests. Anyone can send such requests, so their number and their size are bounded."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from redis import RedisError

from bcs_sync.audit import queue
from bcs_sync.audit.entries import UNKNOWN, Caller, Entry
from bcs_sync.errors import SyncError
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.model.findings import Finding, Text
from bcs_sync.model.limits import MAX_ACTOR

_COUNTS = "bcs:audit:refusals:{}"  # hash: how many there have been in this hour, by actor and cause
_IN_AN_HOUR = 20
_MAX_TEXT = 1000


def record(
    servers: RedisServers, caller: Caller, request: str, why: Text, arguments: Mapping[str, Any] | None = None
) -> None:
    """Never fails. Of an hour's refusals of one actor for one cause, it takes the first few, and each power of ten."""
    given = {name: each[:_MAX_TEXT] for name, each in (arguments or {}).items() if isinstance(each, str)}
    if isinstance(why, Finding):
        given |= {name: each for name, each in (("cluster", why.cluster), ("target", why.target)) if each}
    # A pattern counts as all.
    cluster, target = (re.fullmatch(r"[\w.-]+", given.get(name, "").strip()) for name in ("cluster", "target"))
    actor = caller.actor[:MAX_ACTOR]
    with suppress(RedisError, SyncError):
        client: Any = redis_client.connect(servers)
        seconds, microseconds = client.time()  # unlike `clock.now`, it gives up on a Redis that is away
        counts, steps = _COUNTS.format(seconds // 3600), client.pipeline()
        steps.hincrby(counts, ascii((actor, isinstance(why, Finding) and why.code)), 1)
        steps.expire(counts, 3600)
        number = steps.execute()[0]
        if number > _IN_AN_HOUR and str(number).rstrip("0") != "1":
            return
        why = why if len(str(why)) <= _MAX_TEXT else str(why)[:_MAX_TEXT]
        entry = Entry(
            time=seconds + microseconds / 1e6,
            actor=actor,
            origin=caller.origin if len(caller.origin) <= MAX_ACTOR else UNKNOWN,
            action="refuse",
            cluster=cluster[0] if cluster else None,
            target=target[0].lower() if target else None,
            reason=given.get("reason") or None,
            details={
                "request": request[:_MAX_TEXT],
                "error": why if number < _IN_AN_HOUR else Finding("refused-often", error=why, number=number),
            },
        )
        queue.add(servers, [entry])
