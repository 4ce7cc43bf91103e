"""The formats of what the ledger stores as JSON, and of its scripts' replies.

A codec names the fields that are stored, so a new field of a class changes nothing in Redis. Fields that it does not
know are ignored, and one that a stored value lacks keeps its default.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar

import orjson

from bcs_sync.model.objects import Coverage

_Value = TypeVar("_Value")


class Codec(Generic[_Value]):
    def __init__(self, make: Callable[..., _Value], *fields: str) -> None:
        self._make, self._fields = make, fields

    def encode(self, value: _Value) -> str:
        return orjson.dumps({name: getattr(value, name) for name in self._fields}).decode()

    def decode(self, text: bytes | str) -> _Value:
        return self.from_fields(orjson.loads(text))

    def from_fields(self, stored: Mapping[str, Any]) -> _Value:
        return self._make(**{name: stored[name] for name in self._fields if name in stored})


COVERAGE = Codec(Coverage, "incomplete", "absent", "rootless", "passed_over", "other_kinds")


def by_name(reply: list[Any]) -> dict[str, Any]:
    """What a script gave through `by_name`. Lua's true comes as 1, and its false as None."""
    return {name.decode(): value for name, value in zip(reply[::2], reply[1::2], strict=True)}


def rows(reply: list[Any]) -> Iterator[dict[str, Any]]:
    """What a script gave through `rows`."""
    names = [name.decode() for name in reply[0]] if reply else []
    return (dict(zip(names, row, strict=True)) for row in reply[1:])
