"""bcs-storage's watch stream: JSON objects back to back, with no separator, cut at any byte."""

import codecs
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import requests
import urllib3

from bcs_sync.api.errors import NoAnswer
from bcs_sync.api.tls import Tls
from bcs_sync.model.findings import Finding
from bcs_sync.net.http import MAX_REFUSAL_BYTES, Call, Malformed, Servers
from bcs_sync.net.plain import open_response

_BREAK = -1
# Twice the largest record that the server stores.
_MAX_MESSAGE_CHARACTERS = 32 << 20
_CHUNK_BYTES = 1 << 16
# The server never forgets a watch that its client left, and after about 200 changes such a watch
# starves all others. One with a small limit expires first.
_MAX_CHANGES = 40
_SILENCE_SECONDS = 600

# A stream is opened again and again, and authorities are slow to read.
_context_of = lru_cache(maxsize=64)(Tls.ssl_context)


def parse_messages(chunks: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    decoder, text, tried = json.JSONDecoder(), "", 0
    for piece in codecs.iterdecode(chunks, "utf-8", errors="replace"):
        text = (text + piece).lstrip()
        # Parsing a huge message again for each piece would take minutes. Where a piece ends inside one, more follows.
        is_worth_trying = tried < _CHUNK_BYTES or len(text) > 2 * tried
        while text.startswith("{") and "}" in piece and (is_worth_trying or piece.rstrip().endswith("}")):
            try:
                message, end = decoder.raw_decode(text)
            except (ValueError, RecursionError):
                tried = len(text)
                break  # the rest has yet to come
            yield message
            text, tried = text[end:].lstrip(), 0
        if len(text) > _MAX_MESSAGE_CHARACTERS:
            raise NoAnswer(Finding("message-too-large", size=_MAX_MESSAGE_CHARACTERS >> 20))
        if text[:1] not in ("", "{"):
            break
    if text:
        raise Malformed(Finding("expected-changes"))


class ChangeStream:
    """Gives the record of each change, until the server sends a break or the connection ends."""

    def __init__(self, servers: Servers, path: str) -> None:
        self._servers, self._call = servers, Call("POST", path, {"maxEvents": _MAX_CHANGES})
        self._response = servers.on_any_server(self._open, is_read=True)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with self._response:
            for message in parse_messages(self._chunks()):
                if not isinstance(message.get("type"), int):
                    raise Malformed(Finding("expected-changes"))
                if message["type"] == _BREAK:
                    return
                if isinstance(message.get("value"), dict):
                    yield message["value"]

    def interrupt(self) -> None:
        """Ends the iteration, from another thread."""
        with suppress(OSError, RuntimeError, ValueError):  # it has ended already
            self._response.raw.shutdown()

    def _open(self, url: str) -> requests.Response:
        servers, request = self._servers, self._call.to(url)
        response = open_response(
            request.method,
            request.url,
            context=_context_of(servers.tls),
            connect=servers.timeout,
            silence=_SILENCE_SECONDS,
            headers={name: text.encode() for name, text in servers.headers.items()} | {"Accept-Encoding": "identity"},
            data=request.body,
        )
        if response.status_code != 200:
            content = b""
            with response, suppress(urllib3.exceptions.HTTPError):
                content = response.raw.read(MAX_REFUSAL_BYTES, decode_content=True)
            raise servers.note_refusal(url, response.status_code, response.headers.get("Retry-After", ""), content)
        return response

    def _chunks(self) -> Iterator[bytes]:
        """As they arrive, until the stream ends, breaks or goes silent. `iter_content` holds any amount at once."""
        with suppress(urllib3.exceptions.HTTPError, OSError):
            while chunk := self._response.raw.read1(_CHUNK_BYTES, decode_content=True):
                yield chunk
