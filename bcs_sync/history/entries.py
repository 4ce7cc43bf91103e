"""Turns an object's bytes into entries of the history, which hold no value but its placement. Pure."""

from functools import lru_cache
from typing import Any

import orjson

from bcs_sync.api.specs import SourceSpec
from bcs_sync.model.differences import AND_MORE, changed_fields
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.objects import Placement

CREATED, CHANGED, DELETED = "created", "changed", "deleted"
# These two happened at an unknown time before.
FOUND, MISSING = "found", "missing"

# Its IP, second IP, node, node's IP, images (one a line) and uid.
Facts = tuple[str, str, str, str, str, str]
NO_FACTS: Facts = ("", "", "", "", "", "")
# A key, an action, the facts unless they stay as they were, and the changed fields' names as JSON.
Entry = tuple[str, str, Facts | None, str | None]

_LONGEST_FACT = 500  # PostgreSQL indexes at most 2,700 bytes
_NOWHERE = Placement()


class Describer:
    def __init__(self, source: SourceSpec) -> None:
        self.placed_kinds = source.placements.keys()
        self._placements, self._placement_fields = source.placements, frozenset(source.placement_fields)
        self._heartbeat_fields = frozenset(source.heartbeat_fields)

    def found(self, key: Key, content: bytes) -> list[Entry]:
        placement = self._placement_in(key, content)
        return [(key, FOUND, None if placement is None else _lasting_facts(placement), None)]

    def created(self, key: Key, content: bytes) -> list[Entry]:
        return _placing(key, CREATED, self._placement_in(key, content) or _NOWHERE, None, had_finished=False)

    def changed(self, key: Key, before: bytes, content: bytes) -> list[Entry]:
        if not (names := changed_fields(before, content, self._heartbeat_fields)):
            return []
        fields, may_have_moved = _summary(tuple(names), self._placement_fields)
        if not (may_have_moved and kind_of(key) in self._placements):
            return [(key, CHANGED, None, fields)]
        placement, former = self._placement_in(key, content), self._placement_in(key, before)
        if placement is None or placement == former:
            return [(key, CHANGED, None, fields)]
        return _placing(key, CHANGED, placement, fields, had_finished=bool(former and former.has_finished))

    def _placement_in(self, key: Key, content: bytes) -> Placement | None:
        """None if the object does not say. What was last known of it then stays."""
        if not (placement_of := self._placements.get(kind_of(key))):
            return _NOWHERE
        try:
            return placement_of(orjson.loads(content))
        except Exception:  # an object may hold anything, and the function may be a plugin's
            return None


@lru_cache(maxsize=256)
def _summary(names: tuple[str, ...], placement_fields: frozenset[str]) -> tuple[str, bool]:
    """The changed fields as JSON, and whether any of them is, holds or lies in one that a placement reads."""
    overlaps = any(
        f"{name}.".startswith(f"{field}.") or field.startswith(f"{name}.")
        for name in names
        for field in placement_fields
    )
    is_unknown = not placement_fields or "" in names or AND_MORE in names
    return orjson.dumps([name for name in names if name]).decode(), overlaps or is_unknown


def _placing(key: Key, action: str, placement: Placement, fields: str | None, *, had_finished: bool) -> list[Entry]:
    if placement.has_finished and not had_finished:
        # A short job may name its IP only once it has finished.
        return [(key, action, _facts(placement), fields), (key, CHANGED, _lasting_facts(placement), None)]
    return [(key, action, _lasting_facts(placement), fields)]


def _lasting_facts(placement: Placement) -> Facts:
    return _facts(Placement(uid=placement.uid) if placement.has_finished else placement)


def _facts(placement: Placement) -> Facts:
    if placement is _NOWHERE:
        return NO_FACTS
    ip, second_ip, *_ = [*filter(None, map(_text, placement.ips)), "", ""]
    images = "\n".join(dict.fromkeys(filter(None, map(_text, placement.images))))
    return ip.lower(), second_ip.lower(), _text(placement.node), _text(placement.node_ip), images, _text(placement.uid)


def _text(value: Any) -> str:
    return value[:_LONGEST_FACT] if isinstance(value, str) and value.isprintable() else ""
