"""Sorted sets in which each process repeats its own entry, scored with the Redis time at which it lapses."""

from typing import Any

import redis


class LapsingEntry:
    def __init__(self, key: str, lifetime: int) -> None:
        self._key, self._lifetime = key, lifetime
        self._shown: str | None = None

    def show(self, client: redis.Redis, text: str | None) -> None:
        """In place of what it showed before, in one step. None withdraws it."""
        if text is None and self._shown is None:
            return
        now, _ = client.time()
        steps = client.pipeline()
        steps.zremrangebyscore(self._key, "-inf", now)
        if self._shown is not None and self._shown != text:
            steps.zrem(self._key, self._shown)
        if text is not None:
            steps.zadd(self._key, {text: now + self._lifetime})
        steps.execute()
        self._shown = text


def entries_in(client: redis.Redis, key: str) -> list[bytes]:
    now, _ = client.time()
    entries: Any = client.zrangebyscore(key, f"({now}", "+inf")
    return list(entries)
