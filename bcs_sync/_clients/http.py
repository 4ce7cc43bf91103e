"""JSON over HTTP to one of several equal servers. Every request to a target leaves through here."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import orjson
import requests
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict
from urllib3.exceptions import ConnectTimeoutError, MaxRetryError, SSLError

from bcs_sync.errors import SyncError

_Answer = TypeVar("_Answer")

_KEPT_CONNECTIONS = 256
_GATEWAY_GAVE_UP = (502, 504)


class TargetError(SyncError):
    """A request failed, and changed nothing."""


class Refused(TargetError):
    """The server said no in its envelope."""

    def __init__(self, message: str, *, code: object) -> None:
        super().__init__(message)
        self.code = code


class NoAnswer(TargetError):
    """The request went out and no verdict came back: it may have been applied, or still be."""


class Servers:
    """Safe to share between threads. Keeps to the server that last worked."""

    def __init__(self, urls: Sequence[str], *, timeout: float, headers: Mapping[str, str] = {}) -> None:
        self.timeout = timeout
        self._urls = urls
        self._preferred = 0
        self._headers: CaseInsensitiveDict[Any] = CaseInsensitiveDict(
            {"Accept": "application/json", "Content-Type": "application/json"}
        )
        self._headers.update({name: value.encode() for name, value in headers.items()})
        # No Session: it doubles a request's CPU, obeys proxy variables, and follows redirects,
        # which could turn the DELETE of one record into that of a list.
        self._adapter = HTTPAdapter(pool_maxsize=_KEPT_CONNECTIONS)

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
        payload = None if body is None else orjson.dumps(body)
        first = self._preferred
        errors: list[TargetError] = []
        for step in range(len(self._urls)):
            index = (first + step) % len(self._urls)
            url = self._urls[index]
            try:
                answer = unwrap(self._exchange(method, url + path, payload, timeout or self.timeout))
            except TargetError as error:
                error.args = (f"{url} {error}",)
                errors.append(error)
                self._preferred = (index + 1) % len(self._urls)
                # The caller must learn of a write that may still land.
                if isinstance(error, NoAnswer) and not is_read:
                    break
            else:
                self._preferred = index
                return answer
        errors[-1].args = ("; ".join(sorted(map(str, errors))),)
        raise errors[-1]

    def _exchange(self, method: str, url: str, payload: bytes | None, timeout: float) -> dict[str, Any]:
        request = requests.PreparedRequest()
        request.method, request.url, request.body = method, url, payload
        request.headers = self._headers.copy()
        request.prepare_content_length(payload)
        try:
            response = self._adapter.send(request, timeout=(self.timeout, timeout))
            content = response.content
        except requests.RequestException as error:
            raise _transport_error(error, timeout) from None
        if response.status_code != 200:
            failure = NoAnswer if response.status_code in _GATEWAY_GAVE_UP else TargetError
            raise failure(f"answered HTTP {response.status_code}")
        try:
            envelope = orjson.loads(content)
        except orjson.JSONDecodeError:
            envelope = None
        if not isinstance(envelope, dict) or not isinstance(envelope.get("result"), bool):
            raise NoAnswer("answered, but not with the JSON envelope of its API")
        return envelope


def _transport_error(error: requests.RequestException, timeout: float) -> TargetError:
    cause = error.args[0].reason if error.args and isinstance(error.args[0], MaxRetryError) else None
    if isinstance(cause, ConnectTimeoutError):  # urllib3's base for every failure to connect
        return TargetError(f"cannot be reached ({getattr(cause.__cause__, 'strerror', None) or 'timed out'})")
    if isinstance(cause, SSLError):
        return NoAnswer(f"failed at TLS ({cause})")
    if isinstance(error, requests.Timeout):
        return NoAnswer(f"did not answer within {timeout:g} s")
    return NoAnswer("broke off its answer")
