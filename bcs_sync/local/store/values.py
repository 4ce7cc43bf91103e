"""Which JSON values bcs-storage refuses, and how it alters the others."""

import json
import re
from decimal import Decimal
from typing import Any

import orjson

_MAX_DEPTH = 100
_LONG_NEGATIVE = re.compile(rb"-[0-9]{19}")
_LARGE_FLOAT = re.compile(rb"e\+?1[89]")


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
