"""Which process records the history, and how that goes. It is kept on the broker."""

from dataclasses import asdict, dataclass, fields
from typing import Any

import orjson
import redis

_LEASE, _STATE, _OTHER_FILE = "bcs:recorder", "bcs:recorder-state", "bcs:recorder-other-file"
_STATE_SECONDS = _MOVE_WORTH_TELLING_SECONDS = 86_400
_QUEUES_PER_SECOND = 50


@dataclass(frozen=True)
class RecorderState:
    error: str = ""
    # Of the database that it last wrote to: its identity, and where it is.
    database: str = ""
    place: str = ""
    host: str = ""  # empty unless it is a file
    # The last database that it left for another, and when.
    former_place: str = ""
    moved_at: float = 0

    def recent_move(self, now: float) -> str:
        if now - self.moved_at > _MOVE_WORTH_TELLING_SECONDS:
            return ""
        if self.former_place == self.place:
            return f"the database {self.place} was replaced by another"
        return f"the fleet recorded in {self.former_place}, and now records in {self.place}"


def round_seconds(clusters: int) -> float:
    """How often the recorder goes through the clusters' queues."""
    return max(1, clusters / _QUEUES_PER_SECOND)


def take_lease(client: redis.Redis, name: str, seconds: int) -> bool:
    """Two at once would do no harm. The lease only keeps the work, and so an SQLite file, with one process."""
    if client.get(_LEASE) == name.encode():
        return bool(client.expire(_LEASE, seconds))
    return bool(client.set(_LEASE, name, nx=True, ex=seconds))


def release_lease(client: redis.Redis, name: str) -> None:
    if client.get(_LEASE) == name.encode():
        client.delete(_LEASE)


def is_at_work(client: redis.Redis) -> bool:
    return bool(client.exists(_LEASE))


def load(client: redis.Redis) -> RecorderState:
    text: Any = client.get(_STATE)
    stored = orjson.loads(text or b"{}")
    return RecorderState(**{each.name: stored[each.name] for each in fields(RecorderState) if each.name in stored})


def save(client: redis.Redis, state: RecorderState) -> None:
    client.set(_STATE, orjson.dumps(asdict(state)), ex=_STATE_SECONDS)


def note_other_file(client: redis.Redis, place: str, seconds: int) -> None:
    """A worker that stands by would record there."""
    client.set(_OTHER_FILE, place, ex=seconds)


def other_file(client: redis.Redis) -> str:
    place: Any = client.get(_OTHER_FILE)
    return place.decode() if place and place.decode() != load(client).place else ""  # unless it has taken over
