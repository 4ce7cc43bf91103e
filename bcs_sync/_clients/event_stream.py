"""bcs-storage's watch stream: JSON objects back to back, with no separator, cut at any byte."""

import codecs
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import requests

from bcs_sync._clients.http import Malformed

_BREAK = -1
# Twice the largest record that the server stores.
_MAX_EVENT_CHARACTERS = 32 << 20


def parse_events(chunks: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    decoder, text = json.JSONDecoder(), ""
    for piece in codecs.iterdecode(chunks, "utf-8", errors="replace"):
        text = (text + piece).lstrip()
        while text.startswith("{") and "}" in piece:
            try:
                event, end = decoder.raw_decode(text)
            except (ValueError, RecursionError):
                break  # the rest has yet to come
            yield event
            text = text[end:].lstrip()
        if text[:1] not in ("", "{") or len(text) > _MAX_EVENT_CHARACTERS:
            break
    if text:
        raise Malformed("a stream of events")


class EventStream:
    """Gives the record of each event, until the server sends a break or the connection ends."""

    def __init__(self, response: requests.Response) -> None:
        self._response = response

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with self._response, suppress(requests.RequestException):
            for event in parse_events(self._response.iter_content(chunk_size=None)):
                if not isinstance(event.get("type"), int):
                    raise Malformed("a stream of events")
                if event["type"] == _BREAK:
                    return
                if isinstance(event.get("value"), dict):
                    yield event["value"]

    def interrupt(self) -> None:
        """Ends the iteration, from another thread."""
        with suppress(OSError, RuntimeError, ValueError):  # it has ended already
            self._response.raw.shutdown()
