"""Which workers and beats are alive. Each repeats its own entry, which lapses when it stops."""

import os
import socket
from dataclasses import dataclass
from typing import Any

import orjson
import redis

INTERVAL = 2
_LIFETIME = 10
_KEY = "bcs:processes"  # sorted set: a process as JSON, by the Redis time at which it lapses


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


@dataclass(frozen=True)
class Process:
    role: str
    name: str
    shards: int
    queues: list[str]


def announce(client: redis.Redis, process: Process) -> None:
    now, _ = client.time()
    client.zremrangebyscore(_KEY, "-inf", now)
    client.zadd(_KEY, {orjson.dumps(process): now + _LIFETIME})


def withdraw(client: redis.Redis, process: Process) -> None:
    client.zrem(_KEY, orjson.dumps(process))


def living(client: redis.Redis) -> list[Process]:
    now, _ = client.time()
    entries: Any = client.zrangebyscore(_KEY, f"({now}", "+inf")
    return [Process(**orjson.loads(entry)) for entry in entries]
