"""Where two JSON values differ."""

from collections.abc import Container
from itertools import zip_longest
from typing import Any

# The keys and indexes that lead to a value.
Path = tuple[str | int, ...]
Difference = tuple[Path, Any, Any]

ABSENT = object()
AND_MORE = "..."
_LEVELS, _MOST_NAMES, _LONGEST_NAME = 5, 20, 199


def differences(old: Any, new: Any, *, ignored: Container[str] = (), exact: bool = False) -> list[Difference]:
    """Each with its old and its new value, or ABSENT. A field that is called one of `ignored` does not count.

    `exact` takes longer. It tells 1 from 1.0 and from true, and pairs the items of a list by their names.
    """
    found: list[Difference] = []
    _compare(old, new, (), ignored, exact, found)
    return found


def changed_fields(old: Any, new: Any, ignored: Container[str] = ()) -> list[str]:
    """Such as spec.containers.image. A field that is null counts as absent."""
    try:
        found = differences(old, new, ignored=ignored)
    except RecursionError:
        return [AND_MORE]
    names = sorted(
        {
            ".".join([step for step in path[:_LEVELS] if isinstance(step, str)])[:_LONGEST_NAME]
            for path, former, value in found
            if (former, value) not in ((None, ABSENT), (ABSENT, None))
        }
    )
    return names if len(names) <= _MOST_NAMES else [*names[:_MOST_NAMES], AND_MORE]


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
