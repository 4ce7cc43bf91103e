"""Connections to Redis."""

import ssl
from functools import cache
from typing import Any, Self
from urllib.parse import urlsplit

import redis
from pydantic import SecretStr

from bcs_sync import _private_state
from bcs_sync._clients.tls import describe_tls_failure, try_handshake
from bcs_sync.settings import Settings
from bcs_sync.settings._tls import Tls

TIMEOUT = 5


class _MaskedPassword(str):
    """Workers report their TLS options to Flower as JSON, which gets the mask. OpenSSL calls it for the rest."""

    _secret: SecretStr

    @classmethod
    def of(cls, secret: SecretStr) -> Self:
        mask = cls("********")
        mask._secret = secret
        return mask

    def __call__(self) -> str:
        return self._secret.get_secret_value()


@cache
def _client(url: str, tls: Tls | None) -> redis.Redis:
    # from_url never retries, so no script runs twice. Callers start over instead.
    limits = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT, "max_connections": 4096}
    return redis.Redis.from_url(url, protocol=2, **limits, **(tls_options(url, tls) or {}))


def tls_options(url: str, tls: Tls | None) -> dict[str, Any] | None:
    """For redis-py and for Celery, which hands them on."""
    if not url.startswith("rediss:"):
        return None
    tls = tls or Tls()
    return {
        "ssl_cert_reqs": ssl.CERT_REQUIRED if tls.verify else ssl.CERT_NONE,
        "ssl_check_hostname": tls.verify and tls.check_hostname,
        "ssl_ca_certs": tls.ca_file and str(tls.ca_file),
        "ssl_certfile": tls.cert_file and str(tls.cert_file),
        "ssl_keyfile": tls.key_file and str(tls.key_file),
        "ssl_password": _MaskedPassword.of(tls.key_password) if tls.key_password else None,
    }


def connect(settings: Settings) -> redis.Redis:
    return _client(_private_state.redis_url(settings), settings.redis_tls)


def describe_error(settings: Settings, error: Exception) -> str:
    url = urlsplit(_private_state.redis_url(settings))
    address = url.netloc.rpartition("@")[2]
    if isinstance(error, redis.AuthenticationError):
        return f"Redis at {address} refused the password; check `redis` in the settings"
    if isinstance(error, redis.ResponseError):
        return f"Redis at {address} refused a command: {error}"
    trouble = describe_tls_failure(error)
    if not trouble and url.scheme == "rediss":
        trouble = try_handshake((url.hostname or "", url.port or 6379), (settings.redis_tls or Tls())._context())
    if trouble:
        return f"Redis at {address} {trouble}"
    hint = "" if settings.redis else "; is `bcs-sync up` running?"
    return f"Redis at {address} does not answer{hint}"
