"""Where two JSON values differ."""

from collections.abc import Container
from itertools import zip_longest
from typing import Any

import msgspec

# The keys and indexes that lead to a value.
Path = tuple[str | int, ...]
Difference = tuple[Path, Any, Any]

ABSENT = object()
AND_MORE = "..."
_LEVELS, _MOST_NAMES, _LONGEST_NAME = 5, 20, 199
_LEVELS_SKIMMED = 2
_BRACE = memoryview(b"{")
_parse = msgspec.json.Decoder().decode
_split_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def differences(old: Any, new: Any, *, ignored: Container[str] = (), exact: bool = False) -> list[Difference]:
    """Each with its old and its new value, or ABSENT. A field that is called one of `ignored` does not count.

    `exact` takes longer. It tells 1 from 1.0 and from true, and pairs the items of a list by their names.
    """
    found: list[Difference] = []
    _compare(old, new, (), ignored, exact, found)
    return found


def changed_fields(before: bytes, after: bytes, ignored: Container[str] = ()) -> list[str]:
    """Of two JSON texts, such as spec.containers.image. A field that is null counts as absent.

    The name is empty if they differ as a whole, as when one is no JSON.
    """
    try:
        found = differences(*_unequal_parts(before, after, ignored, _LEVELS_SKIMMED), ignored=ignored)
    except RecursionError:
        return [AND_MORE]
    except ValueError:
        return [""]
    names = sorted(
        {
            ".".join([step for step in path[:_LEVELS] if isinstance(step, str)])[:_LONGEST_NAME]
            for path, former, value in found
            if (former, value) not in ((None, ABSENT), (ABSENT, None))
        }
    )
    return names if len(names) <= _MOST_NAMES else [*names[:_MOST_NAMES], AND_MORE]


def _unequal_parts(before: Any, after: Any, ignored: Container[str], levels: int) -> tuple[Any, Any]:
    """Both parsed, but for the fields that have the same bytes in both. Most of an object is never parsed."""
    if not (levels and memoryview(before)[:1] == _BRACE == memoryview(after)[:1]):
        return _parse(before), _parse(after)
    old_fields, old, new = _split_fields(before), {}, {}
    for name, value in _split_fields(after).items():
        if (former := old_fields.pop(name, None)) == value or name in ignored:
            continue
        if former is None:
            new[name] = _parse(value)
        else:
            old[name], new[name] = _unequal_parts(former, value, ignored, levels - 1)
    for name, former in old_fields.items():
        old[name] = _parse(former)
    return old, new


def _compare(old: Any, new: Any, path: Path, ignored: Container[str], exact: bool, found: list[Difference]) -> None:
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in new.items():
            if (value != (former := old.get(name, ABSENT)) or exact) and name not in ignored:
                _compare(former, value, (*path, name), ignored, exact, found)
        for name in old.keys() - new.keys():
            if name not in ignored:
                found.append(((*path, name), old[name], ABSENT))
    elif isinstance(old, list) and isinstance(new, list):
        pairs = (exact and _by_name(old, new)) or enumerate(zip_longest(old, new, fillvalue=ABSENT))
        for index, (former, value) in pairs:
            if exact or value != former:
                _compare(former, value, (*path, index), ignored, exact, found)
    elif old != new or type(old) is not type(new):
        found.append((path, old, new))


def _by_name(old: list[Any], new: list[Any]) -> list[tuple[int, tuple[Any, Any]]]:
    """If all items have names, as containers do, one more does not shift the rest. Empty if that is of no use."""
    before, after = _named(old), _named(new)
    if before is None or after is None or before.keys() == after.keys():
        return []
    kept = [(index, (before.get(name, ABSENT), item)) for index, (name, item) in enumerate(after.items())]
    return kept + [(index, (item, ABSENT)) for index, (name, item) in enumerate(before.items()) if name not in after]


def _named(items: list[Any]) -> dict[str, Any] | None:
    named = {each["name"]: each for each in items if isinstance(each, dict) and isinstance(each.get("name"), str)}
    return named if len(named) == len(items) else None
