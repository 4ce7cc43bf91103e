"""Which watchers, workers and beats are alive. Each repeats its own entry, which lapses when it stops."""

import os
import socket
from collections.abc import Iterable
from dataclasses import dataclass, fields
from hashlib import blake2b
from typing import Any

import orjson
import redis

from bcs_sync.settings import Settings

INTERVAL = 2
_LIFETIME = 10
_KEY = "bcs:processes"  # sorted set: a process as JSON, by the Redis time at which it lapses

# What decides which records go where. Credentials, paths and tuning may differ between machines.
_MUST_AGREE: dict[str, Any] = {
    "reconcile_interval": True,
    "timezone": True,
    "bcs_zookeeper": True,
    "clusters": {
        "__all__": {
            "id",
            "source",
            "type",
            "zookeeper",
            "biz_id",
            "former_biz_ids",
            "targets",
            "dry_run",
            "extra_kinds",
            "masks",
            "businesses",
        }
    },
    "storage": {"urls", "zookeeper", "max_writes_per_second"},
    "cmdb": {"url", "api", "supplier_id", "max_writes_per_second", "record_environment", "record_arguments"},
    "dns": {"etcd", "zone", "path", "ttl", "max_writes_per_second"},
    "autoscaler": {"interval", "tolerance", "up_cooldown", "down_cooldown", "down_window"},
    "paas": {"url", "environment", "include", "exclude", "dry_run"},
    "election": {"enabled"},
    "guard": True,
}


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def fingerprint(settings: Settings) -> dict[str, str]:
    """A digest for each key of the settings that all roles must share."""
    values = settings.model_dump(include=_MUST_AGREE, mode="json")
    values["clusters"].sort(key=lambda cluster: cluster["id"])
    return {key: blake2b(orjson.dumps(value), digest_size=4).hexdigest() for key, value in values.items()}


@dataclass(frozen=True)
class Process:
    role: str
    name: str
    shards: int
    queues: list[str]
    settings: dict[str, str]  # a fingerprint

    @classmethod
    def of(cls, settings: Settings, role: str, name: str = "", queues: Iterable[str] = ()) -> "Process":
        return cls(role, name or process_name(), settings.shards, sorted(queues), fingerprint(settings))


def announce(client: redis.Redis, process: Process) -> None:
    now, _ = client.time()
    client.zremrangebyscore(_KEY, "-inf", now)
    client.zadd(_KEY, {orjson.dumps(process): now + _LIFETIME})


def withdraw(client: redis.Redis, process: Process) -> None:
    client.zrem(_KEY, orjson.dumps(process))


def living(client: redis.Redis) -> list[Process]:
    now, _ = client.time()
    entries: Any = client.zrangebyscore(_KEY, f"({now}", "+inf")
    # By name, since another release may announce more fields, or fewer.
    found = ({"settings": {}} | orjson.loads(entry) for entry in entries)
    processes = (Process(*(each[field.name] for field in fields(Process))) for each in found)
    return sorted(processes, key=lambda each: (each.role, each.name))
