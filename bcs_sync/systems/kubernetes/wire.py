"""The API server's pages and watch lines. One odd object spoils neither its page nor its stream."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from bcs_sync.api.errors import NoAnswer
from bcs_sync.model.findings import Finding
from bcs_sync.net.http import BadStatus, Malformed
from bcs_sync.systems.gojson import mended
from bcs_sync.systems.kubernetes.objects import MAX_LEVELS

Json = dict[str, Any]

FORBIDDEN, NOT_FOUND, EXPIRED = 403, 404, 410
# Above the limit of an object, which is measured without its managed fields and with fewer escapes.
MAX_LINE_BYTES = 32 << 20
_LINE_SECONDS = 60
# So far past the limit that an object cut here is still refused, and not taken for whole.
_CUT_LEVEL = MAX_LEVELS + 100
_UP_TO_A_BRACKET = re.compile(r'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{}])', re.DOTALL)
_MANAGED_FIELDS = re.compile(rb'"managedFields":\[[^\]]*\]?')


class OutOfRange:
    """Stands for a number that no float holds, so that its object cannot be written as JSON."""


def document_in(content: bytes, *, is_whole: bool = False) -> Json:
    """Unless it must be whole, its objects may lack the content of their managed fields."""
    try:
        document = (None if is_whole else _without_managed_fields(content)) or orjson.loads(content)
    except orjson.JSONDecodeError:
        document = None
        with suppress(ValueError):
            text = _without_depths(mended(content))
            document = json.loads(text, parse_int=_number, parse_float=_number, parse_constant=_number)
    if not isinstance(document, dict):
        raise Malformed(Finding("expected-api-json"))
    return document


def page_in(answer: Json) -> tuple[list[Json], Json]:
    """The objects, and the list's metadata."""
    match answer:
        case {"items": list() | None as items, "metadata": {"resourceVersion": str()}} if all(
            map(_is_object, items or ())
        ):
            return items or [], answer["metadata"]
    raise Malformed(Finding("expected-objects"))


class WatchParser:
    """Splits one stream into events. A line that the end of the stream cuts off is never given."""

    def __init__(self, *, are_whole: bool = False) -> None:
        self._line, self._began, self._are_whole = bytearray(), 0.0, are_whole

    def feed(self, chunk: bytes) -> Iterator[tuple[str, Json]]:
        """The type and object of each event that this chunk completes."""
        *lines, rest = chunk.split(b"\n")
        if lines and self._line:
            lines[0], self._line = bytes(self._line) + lines[0], bytearray()
        for line in lines:
            if line and not line.isspace():
                yield _event(document_in(line, is_whole=self._are_whole))
        if not self._line:
            self._began = time.monotonic()
        self._line += rest
        if len(self._line) > MAX_LINE_BYTES:
            raise NoAnswer(Finding("watch-line-too-long", size=MAX_LINE_BYTES >> 20))
        if time.monotonic() - self._began > _LINE_SECONDS:
            raise NoAnswer(Finding("watch-line-too-slow", seconds=_LINE_SECONDS))


def _without_managed_fields(content: bytes) -> Json | None:
    """A page or an event, parsed in half the time. None unless each cut took exactly one object's managed fields.

    A cut that ends too early leaves no valid JSON, and one in another place leaves its 0 there.
    """
    lean, cuts = _MANAGED_FIELDS.subn(b'"managedFields":0', content)
    with suppress(orjson.JSONDecodeError, KeyError, TypeError, AttributeError):
        if cuts:
            document: Json = orjson.loads(lean)
            values = document.get("items") or [document["object"]]
            if sum(each["metadata"].get("managedFields") == 0 for each in values) == cuts:
                return document
    return None


def _event(event: Json) -> tuple[str, Json]:
    match event:
        case {"type": "ERROR", "object": {"code": int(code)} as status}:
            raise BadStatus(code, message if isinstance(message := status.get("message"), str) else "")
        case {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": str()}}}:
            return event["type"], event["object"]
        case {"type": "ADDED" | "MODIFIED" | "DELETED", "object": value} if _is_object(value):
            return event["type"], value
    raise Malformed(Finding("expected-watch"))


def _is_object(value: Any) -> bool:
    match value:
        case {"metadata": {"name": str(), "resourceVersion": str()} as metadata}:
            return isinstance(metadata.get("namespace", ""), str)
    return False


def _number(literal: str) -> Any:
    try:
        return orjson.loads(literal)
    except orjson.JSONDecodeError:
        return OutOfRange()


def _without_depths(text: str) -> str:
    """The API server allows 10,000 levels, and no parser of ours does."""
    kept, start, position, level = [], 0, 0, 0
    while found := _UP_TO_A_BRACKET.match(text, position):
        position = found.end()
        if found[1] in "[{":
            level += 1
            if level == _CUT_LEVEL:
                kept.append(text[start : position - 1] + "[]")
                start = len(text)
        else:
            if level == _CUT_LEVEL:
                start = position
            if (level := level - 1) <= 0:
                break
    return "".join(kept) + text[start:]
