"""The autoscaler's side of the ledger: its lease, and what it remembers from round to round."""

from collections.abc import Collection, Mapping
from typing import Any

import orjson

from bcs_sync.api.autoscaler import ScalingMemory, ScalingState
from bcs_sync.ledger.base import LedgerAccess
from bcs_sync.ledger.codecs import decode, encode
from bcs_sync.ledger.redis_cluster import on_node_of
from bcs_sync.model.findings import Text, dump_text, load_text


class ScalingLedger(LedgerAccess):
    _script_name = "scaling"
    _moving_operations = ("acquire",)  # a cluster that is only scaled has no watcher

    def acquire(self, *, min_age: float) -> bool:
        return bool(self._call("acquire", min_age_ms=min_age * 1000))

    def renew(self) -> None:
        self._call("renew")

    def release(self, error: Text) -> None:
        self._call("release", error=dump_text(error))

    def remember(self, name: str, memory: ScalingMemory) -> None:
        self._call("remember", encode(memory).encode(), name=name)

    def note_scale(self, name: str, memory: ScalingMemory) -> str:
        return bytes(self._call("note_scale", encode(memory).encode(), name=name) or b"").decode()

    def keep(self, samples: Mapping[str, tuple[Any, ...]], *, gone: Collection[str]) -> None:
        self._call("keep", orjson.dumps({name: list(each) for name, each in samples.items()}), gone=list(gone))

    def registered(self, driver: str) -> None:
        self._call("registered", driver=driver)

    def samples(self) -> dict[str, list[Any]]:
        return dict(orjson.loads(self._redis.get(self._at("autoscaler", "samples")) or b"{}"))

    def state(self) -> ScalingState:
        seconds, microseconds = self._redis.time(**on_node_of(self._redis, self._prefix))
        now = seconds + microseconds / 1e6
        fields, memories = self._hash("autoscaler", "state"), self._hash("autoscaler", "memory")
        return ScalingState(
            now,
            paused="paused" in fields,
            seconds_since_round=now - int(fields["ended"]) / 1000 if "ended" in fields else None,
            error=load_text(fields.get("error", "")),
            driver=fields.get("driver", ""),
            memories={name: decode(ScalingMemory, text) for name, text in sorted(memories.items())},
        )
