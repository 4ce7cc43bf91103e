"""JSON over HTTP to one of several equal servers. `bulk` adds the sending of many writes at once."""

import io
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from time import sleep
from typing import Any, TypeVar
from urllib.parse import urlsplit

import orjson
import requests
from urllib3 import HTTPHeaderDict
from urllib3.exceptions import ConnectTimeoutError, InvalidHeader, MaxRetryError, ReadTimeoutError
from urllib3.util import Retry

from bcs_sync.api.errors import NoAnswer, Refused, TargetError, Throttled
from bcs_sync.api.tls import Tls, describe_tls_failure
from bcs_sync.model.words import HIDDEN
from bcs_sync.net.adapter import Adapter, deadline
from bcs_sync.net.rotation import Rotation, may_try_another

_Answer = TypeVar("_Answer")

MAX_ANSWER_BYTES = 1 << 30
# A timeout limits each silence. A whole answer may take this many of them.
_TIMEOUTS_PER_ANSWER = 4
_CHUNK_BYTES = _MAX_REFUSAL_BYTES = 1 << 16
_MESSAGE_LENGTH = 300
_MESSAGE_KEYS = ("message", "bk_error_msg", "error", "msg")
_GATEWAY_GAVE_UP = (502, 504)
_TOO_MANY_REQUESTS, _UNAVAILABLE = 429, 503
_DEFAULT_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 600
_READ_RETRIES, _READ_PATIENCE_SECONDS = 3, 15

# By URL, and shared by all of this process's clients: when a pause ends, and the answer that asked for it.
_pauses: dict[str, tuple[float, str]] = {}


class BadStatus(TargetError):
    """`message` is the server's own text, if it gave any."""

    def __init__(self, status: int, message: str = "") -> None:
        self.status, self.message = status, _one_short_line(message)
        text = f"refused the token or login (HTTP {status})" if status in (401, 403) else f"answered HTTP {status}"
        super().__init__(f"{text}: {self.message}" if self.message else text)


class Malformed(NoAnswer):
    def __init__(self, expected: str) -> None:
        super().__init__(f"gave a malformed reply; expected {expected}")


class TooLarge(NoAnswer):
    def __init__(self, max_bytes: int) -> None:
        super().__init__(f"gave an answer of more than {max_bytes / (1 << 20):g} MiB")


def unreachable(reason: str = "") -> TargetError:
    return TargetError(f"cannot be reached ({reason})" if reason else "cannot be reached")


def timed_out(seconds: float) -> NoAnswer:
    return NoAnswer(f"did not answer within {seconds:g} s")


def broken_off() -> NoAnswer:
    return NoAnswer("broke off its answer")


class Servers:
    """Safe to share between threads. Keeps to the server that last worked."""

    def __init__(
        self,
        urls: Callable[[], Sequence[str]],
        *,
        timeout: float,
        tls: Tls | None = None,
        headers: Mapping[str, str] = {},
        secret: str = "",
        quotes_pauses: bool = False,
    ) -> None:
        """`urls` is asked before every request. It gives at least one, or raises a TargetError.

        When a server asks for a pause, this whole process leaves it alone. `quotes_pauses` adds the server's reason,
        which is safe only where no request holds a secret.
        """
        self.timeout = timeout
        self._rotation = Rotation(urls)
        # http.client sends Latin-1, and servers expect UTF-8.
        self._headers = HTTPHeaderDict([(name, text.encode().decode("latin-1")) for name, text in headers.items()])
        for name in ("Accept", "Content-Type"):
            self._headers.setdefault(name, "application/json")
        self._secret = secret or headers.get("Authorization", "").partition(" ")[2]
        self._quotes_pauses = quotes_pauses
        self._tls = tls
        # No Session: it doubles a request's CPU, obeys proxy variables, and follows redirects,
        # which could turn the DELETE of one record into that of a list.
        self._adapter = Adapter((tls or Tls()).ssl_context)

    def call(
        self,
        method: str,
        path: str,
        body: Any,
        *,
        unwrap: Callable[[dict[str, Any]], _Answer],
        is_read: bool,
        timeout: float | None = None,
        decode: Callable[[bytes], dict[str, Any]] | None = None,
        max_bytes: int = MAX_ANSWER_BYTES,
    ) -> _Answer:
        """`decode` turns the body into the envelope, and `unwrap` that into the answer. Both may raise TargetError.

        A read waits out a short pause and asks again, since one refused page would fail a whole listing.
        """

        def exchange(url: str) -> _Answer:
            seconds = timeout or self.timeout
            with self._attempt(url, seconds):
                content = _content_of(self._send(method, url, path, body, seconds), max_bytes)
            return unwrap((decode or envelope_in)(content))

        waited, retries = 0.0, _READ_RETRIES if is_read else 0
        while True:
            try:
                return self._on_any_server(exchange, is_read=is_read)
            except Throttled as error:
                waited, retries = waited + error.seconds, retries - 1
                if retries < 0 or waited > _READ_PATIENCE_SECONDS:
                    raise
                sleep(error.seconds)

    def stream(self, method: str, path: str, body: Any, *, silence: float) -> requests.Response:
        """An answer whose body has yet to come. Reading it fails after `silence` seconds without a byte."""

        def exchange(url: str) -> requests.Response:
            with self._attempt(url, silence):
                return self._send(method, url, path, body, silence)

        return self._on_any_server(exchange, is_read=True)

    @contextmanager
    def _attempt(self, url: str, timeout: float) -> Iterator[None]:
        began, longest = time.monotonic(), timeout * _TIMEOUTS_PER_ANSWER
        try:
            with deadline(longest):
                yield
        except requests.RequestException as error:
            is_overdue = time.monotonic() - began >= longest
            raise self._transport_error(error, url, longest if is_overdue else timeout) from None

    def _on_any_server(self, exchange: Callable[[str], _Answer], *, is_read: bool) -> _Answer:
        errors: list[TargetError] = []
        for place, url in self._rotation.in_order():
            try:
                answer = exchange(url)
            except TooLarge as error:  # an equal server's would be too
                raise self._naming(url, error) from None
            except TargetError as error:
                errors.append(self._naming(url, error))
                self._rotation.note(place, has_worked=False)
                if not may_try_another(error, is_read=is_read):
                    break
            else:
                self._rotation.note(place, has_worked=True)
                return answer
        errors[-1].args = ("; ".join(sorted(map(str, errors))),)
        raise errors[-1]

    def _naming(self, url: str, error: TargetError) -> TargetError:
        error.args = (f"{url} {self._without_secret(str(error))}",)
        return error

    def _without_secret(self, text: str) -> str:
        """A gateway's refusal may quote what it was given."""
        return text.replace(self._secret, HIDDEN) if self._secret else text

    def _send(self, method: str, url: str, path: str, body: Any, timeout: float) -> requests.Response:
        check_pause(url)
        request: Any = requests.PreparedRequest()
        request.method, request.url, request.headers = method, url + path, self._headers.copy()
        request.body = None if body is None else orjson.dumps(body)
        request.prepare_content_length(request.body)
        response = self._adapter.send(request, timeout=(self.timeout, timeout))
        if response.status_code != 200:
            content = b""
            with suppress(requests.RequestException, TooLarge):
                content = _content_of(response, _MAX_REFUSAL_BYTES)
            raise self._refusal(url, response.status_code, response.headers.get("Retry-After", ""), content)
        return response

    def _refusal(self, url: str, status: int, retry_after: str, content: bytes) -> TargetError:
        error = refusal(status, retry_after, content, self._secret, quotes_pauses=self._quotes_pauses)
        if isinstance(error, Throttled):
            _pauses[url] = time.monotonic() + error.seconds, str(error)
        return error

    def _transport_error(self, error: requests.RequestException, url: str, timeout: float) -> TargetError:
        wrapped = error.args[0] if error.args else None
        cause = wrapped.reason if isinstance(wrapped, MaxRetryError) else wrapped
        if isinstance(cause, ConnectTimeoutError):  # urllib3's base for every failure to connect
            return unreachable(getattr(cause.__cause__, "strerror", None) or "timed out")
        if isinstance(error, requests.Timeout) or isinstance(cause, ReadTimeoutError):
            return timed_out(timeout)
        place = urlsplit(url)
        make_context = (lambda: self._adapter.tls_context) if place.scheme == "https" else None
        trouble = describe_tls_failure(error, (place.hostname or "", place.port or 443), make_context)
        return TargetError(trouble) if trouble else broken_off()


def refusal(status: int, retry_after: str, content: bytes, secret: str, *, quotes_pauses: bool = False) -> TargetError:
    """What an answer other than 200 means. `secret` is hidden, since a gateway may quote what it was given."""
    message = _message_in(content)
    message = _one_short_line(message.replace(secret, HIDDEN) if secret else message)
    if seconds := _pause_asked_by(status, retry_after):
        quoted = f": {message}" if message and quotes_pauses else ""
        return Throttled(f"answered HTTP {status}, and asked for a pause{quoted}", seconds=seconds)
    if status in _GATEWAY_GAVE_UP:
        return NoAnswer(f"answered HTTP {status}")
    return BadStatus(status, message)


def check_pause(url: str) -> None:
    if url in _pauses and (left := _pauses[url][0] - time.monotonic()) > 0:
        raise Throttled(_pauses[url][1], seconds=left)


def _content_of(response: requests.Response, max_bytes: int) -> bytes:
    content = io.BytesIO()
    with response:
        if (response.raw.length_remaining or 0) > max_bytes:
            raise TooLarge(max_bytes)
        for chunk in response.iter_content(_CHUNK_BYTES):
            content.write(chunk)
            if content.tell() > max_bytes:
                raise TooLarge(max_bytes)
    return content.getvalue()


def _message_in(content: bytes) -> str:
    """Other fields of a refusal may repeat the request, and a page of HTML says no more than its status."""
    try:
        envelope = envelope_in(content)
    except Malformed:
        text = content.decode(errors="replace").strip()
        return "" if text.startswith(("<", "{", "[")) else text
    return next((text for text in map(envelope.get, _MESSAGE_KEYS) if text and isinstance(text, str)), "")


def _one_short_line(text: str) -> str:
    line = "".join(filter(str.isprintable, " ".join(text.split())))
    return line if len(line) <= _MESSAGE_LENGTH else f"{line[:_MESSAGE_LENGTH]}..."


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
        raise Refused(f"refused with code {code}: {_one_short_line(str(envelope.get(message_key)))}", code=code)
    return envelope.get("data")
