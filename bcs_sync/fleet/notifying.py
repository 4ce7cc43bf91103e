"""What the notifier keeps on the broker, and how other roles hear of it or wake it."""

import secrets
from typing import Any

import orjson
import redis

from bcs_sync.ledger import redis_client
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.model.findings import Finding, from_json, to_json

LOCK = "bcs:notify"  # its holder is the sender
STATE = "bcs:notify:state"
_RECEIVERS = "bcs:notify:receivers"  # their problems, for `status`
_WAKE = "bcs:notify:wake"  # a new value has the status read soon, which is otherwise rare in a large fleet
_LIFETIME = 30


def show_receivers(client: redis.Redis, problems: list[Finding]) -> None:
    client.set(_RECEIVERS, orjson.dumps(to_json(problems)), ex=_LIFETIME)


def receivers(client: redis.Redis) -> list[Finding] | None:
    """None while nobody is the sender."""
    text: Any = client.get(_RECEIVERS)
    return list(from_json(orjson.loads(text))) if text else None


def wake(servers: RedisServers) -> None:
    redis_client.connect(servers).set(_WAKE, secrets.token_hex(4))


def last_wake(client: redis.Redis) -> object:
    return client.get(_WAKE)
