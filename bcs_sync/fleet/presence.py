"""Which watchers, workers and beats are alive. Each repeats its own entry, which lapses when it stops."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import orjson
import redis
from pydantic_core import to_jsonable_python

from bcs_sync.api import Table
from bcs_sync.fleet.lapsing import LapsingEntry, entries_in
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.base import process_name
from bcs_sync.ledger.codecs import Codec
from bcs_sync.settings import Cluster, Settings
from bcs_sync.settings.plugins import PROVIDERS, TARGETS

INTERVAL = 2
_LIFETIME = 10
_KEY = "bcs:processes"  # sorted set: a process as JSON, by the Redis time at which it lapses
_CANCELLED = "bcs:processes:cancelled"  # likewise: a worker's name, and those of its queues that it has given up

# What decides which records go where. Credentials, paths and tuning may differ between machines.
_MUST_AGREE: dict[str, Any] = {
    "reconcile_interval": True,
    "timezone": True,
    "bcs_zookeeper": True,
    "autoscaler": {"interval", "tolerance", "up_cooldown", "down_cooldown", "down_window"},
    "election": {"enabled"},
    "guard": {"max_count", "max_percent"},
}
# In the order in which the first release digests them.
_OF_A_CLUSTER = (
    *("id", "source", "type", "zookeeper", "biz_id", "former_biz_ids", "targets", "dry_run"),
    *("extra_kinds", "masks", "businesses"),
)
_OF_CMDB_SINCE_THE_FIRST_RELEASE = ("replace_inherited_pods", "operator_chain", "project_annotation")
# The first release lacks these.
_IF_GIVEN = {
    *("kinds", "exclude_kinds", "namespaces", "exclude_namespaces", "exclude_names", "unfiltered_kinds"),
    *("label_selectors", "events", "system_events", "managed_fields", "cluster_uid"),
    *("cmdb_fields", "tenant_id", "host_id", "operator", "custom_workloads"),
}


def fingerprint(settings: Settings) -> dict[str, str]:
    """A digest for each key of the settings that all roles must share."""
    values = settings.model_dump(include=_MUST_AGREE, mode="json")
    values["clusters"] = [_agreed_keys(cluster) for cluster in sorted(settings.clusters, key=lambda each: each.id)]
    values["ledger"] = (ledger := settings.redis_servers.ledger) and ledger.address
    shared = {key: value for key, value in settings.defaults.items() if key in (*_OF_A_CLUSTER, *_IF_GIVEN)}
    values["defaults"] = to_jsonable_python(shared)
    for name in TARGETS.names:
        table = getattr(settings, name, None)
        keys = table and TARGETS.load(name).agreed_keys
        values[name] = table and table.model_dump(include=set(_open_keys(table) if keys is None else keys), mode="json")
    for key in _OF_CMDB_SINCE_THE_FIRST_RELEASE:
        values[f"cmdb.{key}"] = getattr(settings.cmdb, key, None)
    values["cluster_manager.tenants"] = sorted(getattr(settings.providers.get("cluster_manager"), "tenants", ()))
    values["guard.live_percent"], values["guard.live_window"] = settings.guard.live_percent, settings.guard.live_window
    for name in PROVIDERS.names:
        table = getattr(settings, name, None)
        values[name] = table and _in_order(table, PROVIDERS.load(name).agreed_keys or _open_keys(table))
    return {key: blake2b(orjson.dumps(value), digest_size=4).hexdigest() for key, value in values.items()}


def _agreed_keys(cluster: Cluster) -> dict[str, Any]:
    """With all those that its source's plugin adds."""
    keys = [*_OF_A_CLUSTER, *(key for key in _open_keys(cluster) if key not in Cluster.model_fields)]
    return _in_order(cluster, keys) | cluster.model_dump(include=_IF_GIVEN, exclude_defaults=True, mode="json")


def _open_keys(table: Table) -> list[str]:
    return [key for key in type(table).model_fields if key not in table.secret_keys]


def _in_order(table: Table, keys: Collection[str]) -> dict[str, Any]:
    values = table.model_dump(include=set(keys), mode="json")
    return {key: values[key] for key in keys}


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


_PROCESS = Codec(Process, "role", "name", "shards", "queues", "settings")


class Presence:
    """One process's entry, which follows its settings."""

    def __init__(self, role: str, name: str = "", queues: Iterable[str] = ()) -> None:
        self._role, self._name, self._queues = role, name, sorted(queues)
        self._first_queues, self._cancelled = set(self._queues), LapsingEntry(_CANCELLED, _LIFETIME)
        self._entry = LapsingEntry(_KEY, _LIFETIME)
        self._settings: Settings | None = None
        self._text = ""

    def consume(self, queues: Iterable[str]) -> None:
        if (queues := sorted(queues)) != self._queues:
            self._queues, self._text = queues, ""

    def announce(self, settings: Settings) -> None:
        if settings is not self._settings or not self._text:
            self._text = _PROCESS.encode(Process.of(settings, self._role, self._name, self._queues))
            self._settings = settings
        client, gone = redis_client.connect(settings.redis_servers), sorted(self._first_queues.difference(self._queues))
        self._cancelled.show(client, orjson.dumps([self._name, gone]).decode() if gone else None)
        self._entry.show(client, self._text)

    def withdraw(self) -> None:
        if self._settings:
            self._entry.show(redis_client.connect(self._settings.redis_servers), None)


def cancelled_queues(client: redis.Redis, processes: Iterable[Process]) -> dict[str, str]:
    """Each with one of these workers that was told to stop consuming it."""
    names, entries = {each.name for each in processes}, map(orjson.loads, entries_in(client, _CANCELLED))
    return {queue: name for name, queues in entries if name in names for queue in queues}


def living(client: redis.Redis) -> list[Process]:
    processes = map(_PROCESS.decode, entries_in(client, _KEY))
    return sorted(processes, key=lambda each: (each.role, each.name))
