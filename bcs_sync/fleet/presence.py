"""Which watchers, workers and beats are alive. Each repeats its own entry, which lapses when it stops."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import orjson
import redis
from pydantic_core import to_jsonable_python

from bcs_sync.api import Table
from bcs_sync.api.table import agreed_keys
from bcs_sync.fleet import liveness
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.base import process_name
from bcs_sync.ledger.codecs import decode, encode
from bcs_sync.settings.clusters import ConfiguredCluster
from bcs_sync.settings.plugins import spec_of_table, table_names
from bcs_sync.settings.whole import Settings, once_for_settings

INTERVAL = 2
_LIFETIME = 10
_KEY = "bcs:processes"  # sorted set: a process as JSON, by the Redis time at which it lapses


class LapsingEntry:
    """One process's entry in a sorted set, scored with the Redis time at which it lapses."""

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


@once_for_settings
def fingerprint(settings: Settings) -> dict[str, str]:
    """For each key and table of the top level, a digest of all in it that roles must agree on."""
    values = settings.model_dump(include=agreed_keys(Settings), mode="json")
    tables = [name for name, field in Settings.model_fields.items() if isinstance(field.default, Table)]
    values |= {name: _agreed(settings.table(name), name) for name in (*tables, *table_names())}
    values["clusters"] = [_agreed(cluster) for cluster in sorted(settings.clusters, key=lambda each: each.id)]
    shared = agreed_keys(ConfiguredCluster)
    values["defaults"] = to_jsonable_python({key: each for key, each in settings.defaults.items() if key in shared})
    values["ledger"] = (ledger := settings.redis_servers.ledger) and ledger.address  # without its login
    return {
        key: blake2b(orjson.dumps(value, option=orjson.OPT_SORT_KEYS), digest_size=4).hexdigest()
        for key, value in values.items()
    }


def _agreed(table: Table | None, name: str = "") -> Any:
    if table is None:
        return None
    spec = spec_of_table(name)
    return table.model_dump(include=agreed_keys(type(table), spec.agreed_keys if spec else None), mode="json")


@dataclass(frozen=True)
class Process:
    role: str
    name: str
    shards: int
    queues: list[str]
    settings: dict[str, str]  # a fingerprint
    cancelled: Sequence[str] = ()  # the queues that it was told to stop consuming


class Presence:
    """One process's entry, which follows its settings."""

    def __init__(self, role: str, name: str = "", queues: Iterable[str] = ()) -> None:
        self._role, self._name, self._queues = role, name or process_name(), sorted(queues)
        self._first_queues = set(self._queues)
        self._entry = LapsingEntry(_KEY, _LIFETIME)
        self._settings: Settings | None = None
        self._text, self._due = "", 0.0

    def consume(self, queues: Iterable[str]) -> None:
        if (queues := sorted(queues)) != self._queues:
            self._queues, self._text = queues, ""

    def announce(self, settings: Settings) -> None:
        if settings is not self._settings or not self._text:
            gone = sorted(self._first_queues.difference(self._queues))
            process = Process(self._role, self._name, settings.shards, self._queues, fingerprint(settings), gone)
            self._text = encode(process)
            self._settings = settings
        self._entry.show(redis_client.connect(settings.redis_servers), self._text)

    def announce_if_due(self, settings: Settings, is_alive: Callable[[], bool] = lambda: True) -> None:
        """For a role's main loop, which so also leaves its sign of life."""
        if (now := time.monotonic()) >= self._due:
            self._due = now + INTERVAL
            if is_alive():
                liveness.touch(settings.liveness_dir, self._role)
            self.announce(settings)

    def close(self) -> None:
        if self._settings:
            with suppress(redis.RedisError):
                self._entry.show(redis_client.connect(self._settings.redis_servers), None)


def living(client: redis.Redis) -> list[Process]:
    processes = [decode(Process, each) for each in entries_in(client, _KEY)]
    return sorted(processes, key=lambda each: (each.role, each.name))
