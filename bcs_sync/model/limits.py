"""Limits on what people and programs give us. Each is far above real use, and docs/configuration.md lists them."""

from collections.abc import Iterable
from typing import Any

from bcs_sync.errors import SyncError

MAX_DEPTH = 32
TOO_DEEP = f"values are nested too deeply; the limit is {MAX_DEPTH} levels"
# In characters.
MAX_KEY, MAX_VALUE = 1024, 65_536
MAX_ACTOR, _MAX_ARGUMENT, _MAX_CLUSTERS_ARGUMENT, _MAX_PATTERN = 1024, 4096, 32_768, 256
# In bytes.
MAX_REQUEST_HEAD, MAX_REQUEST_BODY = 1 << 16, 1 << 20


class PastLimit(SyncError, ValueError):
    """Its text names the limit, and does not repeat the input."""


def too_large(part: str, limit: int) -> str:
    size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
    return f"the request is too large; the limit for its {part} is {size}"


def check_length(name: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise PastLimit(f"{name[:100]}: it has {len(text):,} characters, and the limit is {limit:,}")


def check_argument(name: str, value: object) -> None:
    """Of a command, a task or a route."""
    if not isinstance(value, str):
        return
    if name.lstrip("-") != "cluster":
        check_length(name, value, _MAX_ARGUMENT)
        return
    check_length(name, value, _MAX_CLUSTERS_ARGUMENT)
    check_length(f"{name}: an id or a pattern", max(value.split(","), key=len), _MAX_PATTERN)


def check_depth(parsed: Any) -> None:
    level = [parsed]
    for _ in range(MAX_DEPTH):
        level = [member for each in level for member in _members(each)]
    if any(isinstance(each, dict | list) for each in level):
        raise PastLimit(TOO_DEEP)


def _members(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def check_texts(parsed: Any, place: str = "") -> None:
    """The keys and values of settings."""
    if isinstance(parsed, str):
        check_length(place or "its value", parsed, MAX_VALUE)
    elif isinstance(parsed, list):
        for number, item in enumerate(parsed):
            check_texts(item, f"{place}[{number}]")
    elif isinstance(parsed, dict):
        for key, item in parsed.items():
            check_length(f"a key in {place}" if place else "a key", key, MAX_KEY)
            check_texts(item, f"{place}.{key}".lstrip("."))
