"""JSON over HTTP to one of several equal servers. `bulk` adds the sending of many writes at once."""

import ssl
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlsplit

import orjson
import requests
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict
from urllib3.exceptions import ConnectTimeoutError, InvalidHeader, MaxRetryError
from urllib3.util import Retry

from bcs_sync._clients.tls import describe_tls_failure, try_handshake
from bcs_sync._secrecy import HIDDEN
from bcs_sync.errors import SyncError
from bcs_sync.settings._tls import Tls

_Answer = TypeVar("_Answer")

_KEPT_CONNECTIONS = 256
_GATEWAY_GAVE_UP = (502, 504)
_TOO_MANY_REQUESTS, _UNAVAILABLE = 429, 503
_DEFAULT_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 600

# By URL, and shared by all of this process's clients: when a pause ends, and the answer that asked for it.
_pauses: dict[str, tuple[float, str]] = {}


class TargetError(SyncError):
    """A request failed, and changed nothing."""


class Refused(TargetError):
    """The server said no in its envelope."""

    def __init__(self, message: str, *, code: object) -> None:
        super().__init__(message)
        self.code = code


class BadStatus(TargetError):
    def __init__(self, status: int) -> None:
        super().__init__(
            f"refused the token or login (HTTP {status})" if status in (401, 403) else f"answered HTTP {status}"
        )
        self.status = status


class Blocked(TargetError):
    """A record waits for something else, such as its parent. When that is routine, it is not reported at first."""

    def __init__(self, message: str, *, is_routine: bool = False) -> None:
        super().__init__(message)
        self.is_routine = is_routine


class Throttled(TargetError):
    """The server asked to be left alone for a while."""

    def __init__(self, message: str, *, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class NoAnswer(TargetError):
    """The request went out and no verdict came back: it may have been applied, or still be."""


class Malformed(NoAnswer):
    def __init__(self, expected: str) -> None:
        super().__init__(f"gave a malformed reply; expected {expected}")


class _Adapter(HTTPAdapter):
    """Uses our TLS context as it is: requests alone can neither open an encrypted key nor skip the name."""

    def __init__(self, tls: Tls | None, server_name: str | None) -> None:
        super().__init__(pool_maxsize=_KEPT_CONNECTIONS)
        self._tls, self._server_name = tls, server_name

    @cached_property
    def tls_context(self) -> ssl.SSLContext:
        return (self._tls or Tls())._context()

    @cached_property
    def _tls_arguments(self) -> dict[str, Any]:
        context = self.tls_context
        return {
            "ssl_context": context,
            "server_hostname": self._server_name,
            "cert_reqs": context.verify_mode,
            "assert_hostname": None if context.check_hostname else False,
        }

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, self._tls_arguments if host["scheme"] == "https" else {}

    def cert_verify(self, *_: Any, **__: Any) -> None:
        pass


class Servers:
    """Safe to share between threads. Keeps to the server that last worked."""

    def __init__(
        self,
        urls: Callable[[], Sequence[str]],
        *,
        timeout: float,
        tls: Tls | None,
        headers: Mapping[str, str] = {},
        secret: str = "",
        server_name: str | None = None,
    ) -> None:
        """`urls` is asked before every request. It gives at least one, or raises a TargetError."""
        self.timeout = timeout
        self._urls = urls
        self._preferred = 0
        headers = {"Accept": "application/json", "Content-Type": "application/json", **headers}
        self._headers: CaseInsensitiveDict[Any] = CaseInsensitiveDict(
            {name: text.encode() for name, text in headers.items()}
        )
        self._secret = secret or headers.get("Authorization", "").partition(" ")[2]
        self._tls = tls
        # No Session: it doubles a request's CPU, obeys proxy variables, and follows redirects,
        # which could turn the DELETE of one record into that of a list.
        self._adapter = _Adapter(tls, server_name)

    def call(
        self,
        method: str,
        path: str,
        body: Any,
        *,
        unwrap: Callable[[dict[str, Any]], _Answer],
        is_read: bool,
        timeout: float | None = None,
    ) -> _Answer:
        """`unwrap` turns the envelope into the answer, or raises a TargetError."""

        def exchange(url: str) -> _Answer:
            seconds = timeout or self.timeout
            try:
                content = self._send(method, url, path, body, seconds).content
            except requests.RequestException as error:
                raise self._transport_error(error, url, seconds) from None
            return unwrap(envelope_in(content))

        return self._on_any_server(exchange, is_read=is_read)

    def stream(self, method: str, path: str, body: Any, *, silence: float) -> requests.Response:
        """An answer whose body has yet to come. Reading it fails after `silence` seconds without a byte."""

        def exchange(url: str) -> requests.Response:
            try:
                return self._send(method, url, path, body, silence)
            except requests.RequestException as error:
                raise self._transport_error(error, url, silence) from None

        return self._on_any_server(exchange, is_read=True)

    def _on_any_server(self, exchange: Callable[[str], _Answer], *, is_read: bool) -> _Answer:
        urls, first = self._urls(), self._preferred
        errors: list[TargetError] = []
        for step in range(len(urls)):
            index = (first + step) % len(urls)
            try:
                answer = exchange(urls[index])
            except TargetError as error:
                errors.append(self._naming(urls[index], error))
                self._preferred = index + 1
                # The caller must learn of a write that may still land.
                if isinstance(error, NoAnswer) and not is_read:
                    break
            else:
                self._preferred = index
                return answer
        errors[-1].args = ("; ".join(sorted(map(str, errors))),)
        raise errors[-1]

    def _naming(self, url: str, error: TargetError) -> TargetError:
        # A gateway's refusal may quote what it was given.
        error.args = (f"{url} {str(error).replace(self._secret, HIDDEN) if self._secret else error}",)
        return error

    def _send(self, method: str, url: str, path: str, body: Any, timeout: float) -> requests.Response:
        check_pause(url)
        request = requests.PreparedRequest()
        request.method, request.url, request.headers = method, url + path, self._headers.copy()
        request.body = None if body is None else orjson.dumps(body)
        request.prepare_content_length(request.body)
        response = self._adapter.send(request, timeout=(self.timeout, timeout))
        if response.status_code != 200:
            response.close()
            check_status(url, response.status_code, response.headers.get("Retry-After", ""))
        return response

    def _transport_error(self, error: requests.RequestException, url: str, timeout: float) -> TargetError:
        cause = error.args[0].reason if error.args and isinstance(error.args[0], MaxRetryError) else None
        if isinstance(cause, ConnectTimeoutError):  # urllib3's base for every failure to connect
            return TargetError(f"cannot be reached ({getattr(cause.__cause__, 'strerror', None) or 'timed out'})")
        if isinstance(error, requests.Timeout):
            return NoAnswer(f"did not answer within {timeout:g} s")
        trouble, place = describe_tls_failure(error), urlsplit(url)
        if not trouble and place.scheme == "https":
            # A server that refuses our certificate may hang up before we have read why.
            trouble = try_handshake((place.hostname or "", place.port or 443), self._adapter.tls_context)
        return TargetError(trouble) if trouble else NoAnswer("broke off its answer")


def check_pause(url: str) -> None:
    if url in _pauses and (left := _pauses[url][0] - time.monotonic()) > 0:
        raise Throttled(_pauses[url][1], seconds=left)


def check_status(url: str, status: int, retry_after: str) -> None:
    if status == 200:
        return
    if seconds := _pause_asked_by(status, retry_after):
        _pauses[url] = time.monotonic() + seconds, f"answered HTTP {status}, and asked for a pause"
        raise Throttled(_pauses[url][1], seconds=seconds)
    raise NoAnswer(f"answered HTTP {status}") if status in _GATEWAY_GAVE_UP else BadStatus(status)


def envelope_in(content: bytes) -> dict[str, Any]:
    with suppress(orjson.JSONDecodeError):
        if isinstance(envelope := orjson.loads(content), dict):
            return envelope
    raise Malformed("the JSON envelope of its API")


def _pause_asked_by(status: int, retry_after: str) -> float | None:
    if status not in (_TOO_MANY_REQUESTS, _UNAVAILABLE):
        return None
    try:
        seconds = Retry().parse_retry_after(retry_after)
    except (InvalidHeader, OverflowError, ValueError):
        return _DEFAULT_PAUSE_SECONDS if status == _TOO_MANY_REQUESTS else None
    return min(max(seconds, _DEFAULT_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)


def data_of(envelope: dict[str, Any], *, code_key: str = "code", message_key: str = "message") -> Any:
    """The payload of BlueKing's usual envelope, in which HTTP 200 does not mean success."""
    if not isinstance(envelope.get("result"), bool):
        raise Malformed("the JSON envelope of its API")
    code = envelope.get(code_key, 0)
    if not envelope["result"] or code != 0:
        raise Refused(f"refused with code {code}: {str(envelope.get(message_key))[:200]}", code=code)
    return envelope.get("data")
