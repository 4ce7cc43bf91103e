"""How bcs-storage treats records: the filters and fields of a query, and the values that it refuses or alters."""

import base64
import json
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

import orjson

Record = dict[str, Any]
Filter = Callable[[Record], bool]

_NOT_FILTERS = ("limit", "offset", "field")
_MAX_DEPTH = 100
_LONG_NEGATIVE = re.compile(rb"-[0-9]{19}")
_LARGE_FLOAT = re.compile(rb"e\+?1[89]")


def updated_at(record: Record) -> float:
    return datetime.fromisoformat(record["updateTime"]).timestamp()


def filters(query: Mapping[str, str]) -> list[Filter]:
    found: list[Filter] = []
    for name, text in query.items():
        if name == "labelSelector":
            found += [_label_filter(term) for term in re.findall(r"(?:[^,(]|\([^)]*\))+", text)]
        elif name == "updateTimeBefore":
            found += [_updated_before(int(text))] if text.isdecimal() else []
        elif name == "extra":
            found += [_one_of(path, [value]) for path, value in _extra(text).items()]
        elif name not in _NOT_FILTERS:
            found.append(_one_of(name, text.split(",")))
    return found


def choose_fields(record: Record, query: Mapping[str, str]) -> Record:
    if not query.get("field"):
        return record
    paths = [path.split(".") for path in [*query["field"].split(","), "_id"]]
    return dict(_project(record, paths))


def _project(value: Any, paths: list[list[str]]) -> Any:
    if [] in paths:
        return value
    if isinstance(value, list):
        return [_project(item, paths) for item in value if isinstance(item, dict | list)]
    chosen = {}
    for name, item in value.items():
        below = [rest for first, *rest in paths if first == name]
        if [] in below or (below and isinstance(item, dict | list)):
            chosen[name] = _project(item, below)
    return chosen


def _values_at(value: Any, path: list[str]) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _values_at(item, path)
    elif not path:
        yield value
    elif isinstance(value, dict) and path[0] in value:
        yield from _values_at(value[path[0]], path[1:])


def _one_of(path: str, wanted: list[Any]) -> Filter:
    return lambda record: any(value in wanted for value in _values_at(record, path.split(".")))


def _updated_before(time: int) -> Filter:
    return lambda record: updated_at(record) < time


def _extra(text: str) -> Record:
    try:
        return dict(orjson.loads(base64.b64decode(text)))
    except (TypeError, ValueError):
        return {}


def _label_filter(term: str) -> Filter:
    match = re.fullmatch(r"([^=!+]+)(?:(=|\+!=\+|\+in\+|\+notin\+)\(?([^=()]*)\)?)?", term)
    if not match:
        return lambda _: True
    label, operator, values = match.groups()
    # As on the real server, a dot in the label's name reads as a step of the path.
    path = f"data.metadata.labels.{label}"
    if operator is None:
        return lambda record: any(True for _ in _values_at(record, path.split(".")))
    is_among = _one_of(path, values.split(","))
    return is_among if operator in ("=", "+in+") else lambda record: not is_among(record)


def is_storable(value: Any, depth: int = _MAX_DEPTH) -> bool:
    if isinstance(value, dict):
        return "\0" not in "".join(value) and is_storable(list(value.values()), depth)
    if isinstance(value, list):
        return depth > 0 and all(is_storable(item, depth - 1) for item in value if not isinstance(item, str))
    return not isinstance(value, int) or value < 2**63


def underflows(body: bytes) -> bool:
    """orjson reads an integer below -2^63 as a float, but the real server refuses it."""
    literals: list[str] = []
    if _LONG_NEGATIVE.search(body):
        json.loads(body, parse_int=literals.append)
    return any(-(2**64) < int(each) < -(2**63) for each in literals)


def as_read_back(value: Any) -> Any:
    text = orjson.dumps(value).replace("\uff04".encode(), b"$")
    return json.loads(text, parse_float=_float_as_read_back) if _LARGE_FLOAT.search(text) else orjson.loads(text)


def _float_as_read_back(literal: str) -> float:
    """The real server writes a large float without an exponent, so that it looks like an integer."""
    return int(Decimal(literal)) if 2**63 <= float(literal) < 2**64 else float(literal)


def with_wide_keys(value: Any) -> Any:
    """The real server stores a "$" in a key as its full-width form, and its watch stream shows that."""
    if isinstance(value, dict):
        return {key.replace("$", "\uff04"): with_wide_keys(item) for key, item in value.items()}
    return [with_wide_keys(item) for item in value] if isinstance(value, list) else value
