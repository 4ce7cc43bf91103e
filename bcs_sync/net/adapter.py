"""What `requests` lacks: a TLS context of our own, and a deadline for a whole answer."""

import http.client
import io
import math
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from typing import Any

from requests.adapters import HTTPAdapter

_KEPT_CONNECTIONS = 256

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Within this block, reading an answer times out after so long, however steadily it trickles."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


class _TimedReader(io.RawIOBase):
    def __init__(self, raw: Any, connection: socket.socket) -> None:
        self._raw, self._connection, self._silence = raw, connection, connection.gettimeout() or math.inf

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        left = _deadline.get() - time.monotonic()
        if left <= 0:
            raise TimeoutError
        if (seconds := min(left, self._silence)) != self._connection.gettimeout():
            self._connection.settimeout(seconds)
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


class _TimedResponse(http.client.HTTPResponse):
    def __init__(self, connection: socket.socket, *arguments: Any, **keywords: Any) -> None:
        super().__init__(connection, *arguments, **keywords)
        self.fp = io.BufferedReader(_TimedReader(self.fp.detach(), connection))


@cache
def _timed(connection_class: type) -> type:
    return type(connection_class.__name__, (connection_class,), {"response_class": _TimedResponse})


class Adapter(HTTPAdapter):
    """Uses our TLS context as it is: requests alone can neither open an encrypted key nor skip the name."""

    def __init__(self, make_context: Callable[[], ssl.SSLContext]) -> None:
        super().__init__(pool_maxsize=_KEPT_CONNECTIONS)
        self._make_context = make_context

    @cached_property
    def tls_context(self) -> ssl.SSLContext:
        return self._make_context()

    @cached_property
    def _tls_arguments(self) -> dict[str, Any]:
        context = self.tls_context
        return {
            "ssl_context": context,
            "cert_reqs": context.verify_mode,
            "assert_hostname": None if context.check_hostname else False,
        }

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, self._tls_arguments if host["scheme"] == "https" else {}

    def get_connection_with_tls_context(self, *arguments: Any, **keywords: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*arguments, **keywords)
        pool.ConnectionCls = _timed(type(pool).ConnectionCls)
        return pool

    def cert_verify(self, *_: Any, **__: Any) -> None:
        pass
