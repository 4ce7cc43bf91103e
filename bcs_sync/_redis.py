"""Connections to Redis."""

from functools import cache
from urllib.parse import urlsplit

import redis

from bcs_sync import _private_state
from bcs_sync.settings import Settings

TIMEOUT = 5


@cache
def _client(url: str) -> redis.Redis:
    # from_url never retries, so no script runs twice. Callers start over instead.
    return redis.Redis.from_url(
        url, socket_timeout=TIMEOUT, socket_connect_timeout=TIMEOUT, max_connections=4096, protocol=2
    )


def connect(settings: Settings) -> redis.Redis:
    return _client(_private_state.redis_url(settings))


def describe_error(settings: Settings, error: Exception) -> str:
    address = urlsplit(_private_state.redis_url(settings)).netloc.rpartition("@")[2]
    if isinstance(error, redis.AuthenticationError):
        return f"Redis at {address} refused the password; check `redis` in the settings"
    if isinstance(error, redis.ResponseError):
        return f"Redis at {address} refused a command: {error}"
    hint = "" if settings.redis else "; is `bcs-sync up` running?"
    return f"Redis at {address} does not answer{hint}"
