"""Go's JSON round trip: what a value becomes when decoded into a fixed shape and encoded again.

Field names match in any case, unknown ones are dropped, missing ones take their zero, optional
empty ones are left out, and one wrong type spoils the whole value. Results share their zeros,
so treat them as read-only. Errors name places and types, never values, which may be secret.
"""

import base64
import gc
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from types import NoneType
from typing import Any, NamedTuple

import orjson

from bcs_sync.api.errors import Unconvertible
from bcs_sync.model.findings import Finding, Text

ZERO_TIME = "0001-01-01T00:00:00Z"
# MongoDB, behind storage, takes 100 levels in all.
_MAX_NESTING = 64
_MAX_ITEMS = 100_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_RFC_3339 = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d+))?(Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)", re.ASCII)
_TYPE_NAMES = {
    str: "text",
    int: "a whole number",
    float: "a floating-point number",
    bool: "a boolean",
    list: "a list",
    dict: "an object",
}
_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(?P<lone>ud[89a-f][0-9a-f]{2})|.)", re.IGNORECASE)


class ShapeError(Unconvertible, ValueError):
    def __init__(self, cause: Text) -> None:
        super().__init__(cause)
        self.cause = cause
        self.path: list[str] = []

    def inside(self, step: str | int) -> "ShapeError":
        self.path.insert(0, str(step))
        self.args = (Finding("at", place=".".join(self.path), finding=self.cause),)
        return self


class Shape(NamedTuple):
    read: Callable[[Any], Any]  # never given None
    zero: Any
    optional: bool = False
    is_struct: bool = False
    plain: type | None = None  # a value of this type needs no reading


def _wrong_type(expected: type, value: Any) -> ShapeError:
    return ShapeError(Finding("wrong-type", expected=_TYPE_NAMES[expected], found=_TYPE_NAMES[type(value)]))


def _exactly(expected: type) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if type(value) is not expected:
            raise _wrong_type(expected, value)
        return value

    return read


def _integer(lowest: int, highest: int) -> Shape:
    def read(value: Any) -> int:
        if type(value) is not int:
            raise _wrong_type(int, value)
        if not lowest <= value <= highest:
            raise ShapeError(Finding("expected-whole-number", lowest=lowest, highest=highest))
        return value

    return Shape(read, 0)


def _number(value: Any) -> int | float:
    if type(value) is int and -(2**53) < value < 2**53:
        return value
    if type(value) not in (int, float):
        raise _wrong_type(float, value)
    number = float(value)
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


def _time(value: Any) -> str:
    if value == ZERO_TIME:
        return ZERO_TIME
    try:
        seconds, fraction, offset = _RFC_3339.fullmatch(value).groups("")  # type: ignore[union-attr]
        datetime.fromisoformat(seconds)
    except (AttributeError, TypeError, ValueError):
        raise ShapeError(Finding("expected-time")) from None
    return seconds + f".{fraction[:9]}".rstrip("0").rstrip(".") + ("Z" if offset[1:] == "00:00" else offset)


def _base64(value: Any) -> str:
    try:
        content = base64.b64decode(re.sub(r"[\r\n]", "", value), validate=True)
    except (TypeError, ValueError):
        raise ShapeError(Finding("expected-base64")) from None
    return base64.b64encode(content).decode()


def too_deep(levels: int) -> Finding:
    return Finding("nested-too-deeply", levels=levels)


def any_object(*, levels: int) -> Shape:
    def read(value: Any) -> dict[str, Any]:
        if type(value) is not dict:
            raise _wrong_type(dict, value)
        level: list[Any] = [value]
        for _ in range(levels):
            # The values of these dicts and the items of these lists, found ten times sooner than by a loop.
            if not (level := gc.get_referents(*level)):
                return value
        if not any(type(each) in (dict, list) for each in level):
            return value
        raise ShapeError(too_deep(levels))

    return Shape(read, None)


TEXT = Shape(_exactly(str), "", plain=str)
BOOL = Shape(_exactly(bool), False, plain=bool)
INT = _integer(-(2**63), 2**63 - 1)
UINT = _integer(0, 2**64 - 1)
NUM = Shape(_number, 0)
TIME = Shape(_time, ZERO_TIME)
BYTES = Shape(_base64, None)
ANY_OBJECT = any_object(levels=_MAX_NESTING)


def optional(shape: Shape) -> Shape:
    return shape._replace(optional=True)


def nullable(shape: Shape) -> Shape:
    return shape._replace(zero=None)


def list_of(item: Shape, *, at_most: int = _MAX_ITEMS) -> Shape:
    def read(value: Any) -> list[Any]:
        if type(value) is not list:
            raise _wrong_type(list, value)
        if len(value) > at_most:
            raise ShapeError(Finding("too-many-items", count=len(value), limit=at_most))
        items: list[Any] = []
        try:
            for each in value:
                items.append(item.zero if each is None else item.read(each))
        except ShapeError as error:
            raise error.inside(len(items)) from None
        return items

    return Shape(read, None)


def map_of(item: Shape) -> Shape:
    def read(value: Any) -> dict[str, Any]:
        if type(value) is not dict:
            raise _wrong_type(dict, value)
        items = {}
        try:
            for key, each in value.items():
                items[key] = item.zero if each is None else item.read(each)
        except ShapeError as error:
            raise error.inside(key) from None
        return items

    return Shape(read, None)


def struct(**fields: Shape) -> Shape:
    zeros = {name: shape.zero for name, shape in fields.items()}
    by_exact_name = {name: (name, shape.read, shape.zero) for name, shape in fields.items()}
    by_folded_name = {name.lower(): field for name, field in by_exact_name.items()}
    # An optional pointer to an object stays even when that object comes out as {}.
    optionals = [(name, shape.is_struct) for name, shape in fields.items() if shape.optional]

    @lru_cache(maxsize=64)
    def unchecked(keys: tuple[str, ...], types: tuple[type, ...]) -> list[str] | None:
        """For values with these keys and types, the fields that cannot be taken as they are. None for odd keys."""
        if not fields.keys() >= set(keys):
            return None
        return [
            key
            for key, found in zip(keys, types, strict=True)
            if not (fields[key].zero is None if found is NoneType else fields[key].plain is found)
        ]

    def read(value: Any) -> dict[str, Any]:
        if type(value) is not dict:
            raise _wrong_type(dict, value)
        # One writer makes nearly all values, so they come in a few layouts.
        keys = unchecked(tuple(value), tuple(map(type, value.values()))) if 4 < len(value) <= len(fields) else None
        result = zeros.copy() if keys is None else zeros | value
        try:
            for key in value if keys is None else keys:
                if field := by_exact_name.get(key) or by_folded_name.get(key.lower()):
                    name, read_field, zero = field
                    result[name] = zero if (each := value[key]) is None else read_field(each)
        except ShapeError as error:
            raise error.inside(key) from None
        for name, is_struct in optionals:
            if result[name] is None or not (is_struct or result[name]):
                del result[name]
        return result

    return Shape(read, read({}), is_struct=True)


def _without_lone_surrogate(escape: re.Match[str]) -> str:
    return "\\ufffd" if escape["lone"] else escape[0]


def mended(content: str | bytes) -> str:
    """Go reads broken Unicode as a replacement character."""
    text = content if isinstance(content, str) else content.decode(errors="replace")
    return _ESCAPE.sub(_without_lone_surrogate, text)


def _parse_leniently(content: str | bytes) -> Any:
    try:
        return orjson.loads(mended(content))
    except orjson.JSONDecodeError as error:
        cause = too_deep(_MAX_NESTING) if "depth" in error.msg else Finding("invalid-json", position=error.pos)
        raise ShapeError(cause) from None


def decode(shape: Shape, content: str | bytes) -> dict[str, Any]:
    try:
        value = orjson.loads(content)
    except orjson.JSONDecodeError:
        value = _parse_leniently(content)
    decoded: dict[str, Any] = shape.zero if value is None else shape.read(value)
    return decoded


def encode(value: Any) -> str:
    """JSON text as Go writes it, with keys in the order given."""
    return orjson.dumps(value).decode().translate(_ESCAPES)


@lru_cache(maxsize=4096)
def unix_time(seconds: int, zone: tzinfo) -> str:
    try:
        moment = (_EPOCH + timedelta(seconds=seconds)).astimezone(zone)
    except OverflowError:
        raise ShapeError(Finding("time-out-of-range")) from None
    # Old local times can have seconds in their offset, which RFC 3339 cannot carry.
    return moment.isoformat()[:25].replace("+00:00", "Z")


def text_at(value: Any, *path: str) -> str:
    """Empty where there is anything else, or nothing."""
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""
