"""bcs-storage's watch stream: JSON objects back to back, with no separator, cut at any byte."""

import codecs
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import requests
import urllib3

from bcs_sync.api.errors import NoAnswer
from bcs_sync.net.http import Malformed

_BREAK = -1
# Twice the largest record that the server stores.
_MAX_EVENT_CHARACTERS = 32 << 20
_CHUNK_BYTES = 1 << 16


def chunks_of(response: requests.Response) -> Iterator[bytes]:
    """As they arrive, until the stream ends, breaks or goes silent. `iter_content` would hold any amount at once."""
    with suppress(urllib3.exceptions.HTTPError, OSError):
        while chunk := response.raw.read1(_CHUNK_BYTES, decode_content=True):
            yield chunk


def interrupt(response: requests.Response) -> None:
    """Ends `chunks_of`, from another thread."""
    with suppress(OSError, RuntimeError, ValueError):  # it has ended already
        response.raw.shutdown()


def parse_events(chunks: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    decoder, text, tried = json.JSONDecoder(), "", 0
    for piece in codecs.iterdecode(chunks, "utf-8", errors="replace"):
        text = (text + piece).lstrip()
        # Parsing a huge event again for each piece would take minutes. Where a piece ends inside one, more follows.
        is_worth_trying = tried < _CHUNK_BYTES or len(text) > 2 * tried
        while text.startswith("{") and "}" in piece and (is_worth_trying or piece.rstrip().endswith("}")):
            try:
                event, end = decoder.raw_decode(text)
            except (ValueError, RecursionError):
                tried = len(text)
                break  # the rest has yet to come
            yield event
            text, tried = text[end:].lstrip(), 0
        if len(text) > _MAX_EVENT_CHARACTERS:
            raise NoAnswer(f"sent an event of more than {_MAX_EVENT_CHARACTERS >> 20} MiB, which is the limit")
        if text[:1] not in ("", "{"):
            break
    if text:
        raise Malformed("a stream of events")


class EventStream:
    """Gives the record of each event, until the server sends a break or the connection ends."""

    def __init__(self, response: requests.Response) -> None:
        self._response = response

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with self._response:
            for event in parse_events(chunks_of(self._response)):
                if not isinstance(event.get("type"), int):
                    raise Malformed("a stream of events")
                if event["type"] == _BREAK:
                    return
                if isinstance(event.get("value"), dict):
                    yield event["value"]

    def interrupt(self) -> None:
        """Ends the iteration, from another thread."""
        interrupt(self._response)
