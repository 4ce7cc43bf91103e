"""bcs-storage: one record for each object."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import orjson

from bcs_sync import _private_state
from bcs_sync._clients.storage import StorageClient, can_address
from bcs_sync._keys import Key, kind_of, make_key, split_key
from bcs_sync._mesos import reports
from bcs_sync.settings import Cluster, Settings
from workers._targets.base import Record, Target, Unconvertible, digest_of

# Storage reads a full-width dollar or dot back as ASCII, and may turn 1.0 into 1.
_NARROWED = str.maketrans("\uff04\uff0e", "$.")
_MAY_COME_BACK_CHANGED = re.compile(rb"\xef\xbc[\x84\x8e]|\.0[,\]}]")


class StorageTarget(Target):
    name = "storage"
    kinds = reports.KINDS

    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        super().__init__(settings, cluster)
        storage = _private_state.storage(settings)
        self.concurrency = storage.concurrency
        self._client = StorageClient(storage, cluster.id)

    def listing(self) -> Iterator[tuple[Key, str]]:
        for kind in sorted(self.kinds):
            for record in self._client.records(kind):
                namespace, name = record.get("namespace", ""), record["resourceName"]
                # Deleting a record that has no namespace would remove its name from all of them.
                if can_address(namespace) and can_address(name):
                    yield make_key(kind, namespace, name), _digest(record.get("data"))

    def put(self, record: Record, *, probably_exists: bool) -> None:
        kind, namespace, name = split_key(record.address)
        data = record.body
        if kind in reports.KINDS_WITH_REPORT_TIME:
            data = {**data, "reportTime": datetime.now(self._zone).isoformat().replace("+00:00", "Z")}
        self._client.put(kind, namespace, name, data)

    def delete(self, address: Key) -> None:
        self._client.delete(*split_key(address))

    def probe(self) -> None:
        self._client.probe("taskgroup")

    def _convert(self, context: bytes, key: Key, content: bytes) -> Record:
        namespace, name, data = self._report(key, content)
        for what, segment in (("namespace", namespace), ("name", name)):
            if not can_address(segment):
                raise Unconvertible(f"its value has the {what} {segment[:100]!r}, which storage cannot hold")
        return Record(make_key(kind_of(key), namespace, name), data, _digest(data))


def _digest(data: Any) -> str:
    if isinstance(data, dict) and "reportTime" in data:
        data = {name: value for name, value in data.items() if name != "reportTime"}
    try:
        text = orjson.dumps(data, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return "too deep"  # someone else's record; nothing that we write nests so far
    if _MAY_COME_BACK_CHANGED.search(text):
        text = orjson.dumps(_as_read_back(data), option=orjson.OPT_SORT_KEYS)
    return digest_of(text)


def _as_read_back(value: Any) -> Any:
    match value:
        case str():
            return value.translate(_NARROWED)
        case float() if value.is_integer() and abs(value) < 2**63:
            return int(value)
        case list():
            return [_as_read_back(item) for item in value]
        case dict():
            return {key.translate(_NARROWED): _as_read_back(item) for key, item in value.items()}
    return value
