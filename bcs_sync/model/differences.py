"""The names of the fields in which two JSON values differ."""

from collections.abc import Container
from itertools import zip_longest
from typing import Any

_LEVELS, _MOST_NAMES, _LONGEST_NAME = 5, 20, 200
AND_MORE = "..."


def changed_fields(old: Any, new: Any, ignored: Container[str] = ()) -> list[str]:
    """Such as spec.containers.image. A field that is called one of `ignored` does not count, wherever it is."""
    found: set[str] = set()
    try:
        if old != new:
            _collect(old, new, "", _LEVELS, ignored, found)
    except RecursionError:
        return [AND_MORE]
    names = sorted(found)
    return names if len(names) <= _MOST_NAMES else [*names[:_MOST_NAMES], AND_MORE]


def _collect(old: Any, new: Any, path: str, levels: int, ignored: Container[str], found: set[str]) -> None:
    if levels and isinstance(old, dict) and isinstance(new, dict):
        for name, value in new.items():
            if value != (former := old.get(name)) and name not in ignored:
                _collect(former, value, f"{path}.{name}", levels - 1, ignored, found)
        for name in old.keys() - new.keys():
            if old[name] is not None and name not in ignored:
                found.add(f"{path}.{name}"[1:_LONGEST_NAME])
    elif levels and isinstance(old, list) and isinstance(new, list):
        for former, value in zip_longest(old, new):
            if value != former:
                _collect(former, value, path, levels - 1, ignored, found)
    else:
        found.add(path[1:_LONGEST_NAME])
