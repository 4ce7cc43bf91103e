"""How a target's record differs from the one that it should hold, field by field and without secrets."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from typing import Any

from bcs_sync.api.target import Record
from bcs_sync.fleet.targets import OpenTarget
from bcs_sync.model.keys import kind_of
from bcs_sync.systems.secrecy import Path, masked

# "path", and "target" and "source" unless the field is absent there.
Field = dict[str, Any]

_ABSENT = object()
_FIELDS_SHOWN = 20
_VALUE_WIDTH = 100


def differing_fields(target: OpenTarget, current: Record, desired: Record) -> list[Field]:
    hide = partial(masked, kind_of(desired.address), shown=target.settings.show_fields)
    fields = []
    bodies = target.comparable(current.body), target.comparable(desired.body, beside=current)
    for path, *values in _differences(*bodies, ()):
        sides = zip(("target", "source"), values, strict=True)
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
        fields.append({"path": place} | {side: hide(each, path) for side, each in sides if each is not _ABSENT})
    return fields


def describe(fields: list[Field]) -> list[str]:
    lines = [
        f"{field['path'] or 'the whole record'}: {_value(field, 'target')} -> {_value(field, 'source')}"
        for field in fields[:_FIELDS_SHOWN]
    ]
    if len(fields) > len(lines):
        lines.append(f"and {len(fields) - len(lines):,} more fields; `diff --json` has all")
    return lines or ["the same values, written another way"]


def _differences(current: Any, desired: Any, path: Path) -> Iterator[tuple[Path, Any, Any]]:
    if isinstance(current, dict) and isinstance(desired, dict):
        for name in sorted(current.keys() | desired.keys()):
            yield from _differences(current.get(name, _ABSENT), desired.get(name, _ABSENT), (*path, name))
    elif isinstance(current, list) and isinstance(desired, list):
        for index, old, new in _paired(current, desired):
            yield from _differences(old, new, (*path, index))
    elif current != desired or type(current) is not type(desired):
        yield path, current, desired


def _paired(current: list[Any], desired: list[Any]) -> Iterator[tuple[int, Any, Any]]:
    """Items with names, such as containers, are paired by those, so that one more does not shift the rest."""
    old, new = _by_name(current), _by_name(desired)
    if old is None or new is None or old.keys() == new.keys():
        yield from ((index, *pair) for index, pair in enumerate(zip_longest(current, desired, fillvalue=_ABSENT)))
    else:
        yield from ((index, old.get(name, _ABSENT), item) for index, (name, item) in enumerate(new.items()))
        yield from ((index, item, _ABSENT) for index, (name, item) in enumerate(old.items()) if name not in new)


def _by_name(items: list[Any]) -> dict[str, Any] | None:
    named = {each["name"]: each for each in items if isinstance(each, dict) and isinstance(each.get("name"), str)}
    return named if len(named) == len(items) else None


def _value(field: Field, side: str) -> str:
    if side not in field:
        return "(absent)"
    text = json.dumps(field[side], ensure_ascii=False)
    return text if len(text) <= _VALUE_WIDTH else f"{text[:_VALUE_WIDTH]}... ({len(text):,} characters)"
