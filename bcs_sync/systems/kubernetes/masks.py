"""Removes what masks name from an object, and its copies in annotations, templates and revisions. Pure."""

import base64
import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from bcs_sync.model.findings import Finding, Text
from bcs_sync.systems.kubernetes.discovery import BUILT_IN_GROUPS
from bcs_sync.systems.kubernetes.kinds import entry_of
from bcs_sync.systems.kubernetes.objects import group_of
from bcs_sync.systems.kubernetes.settings import Mask
from bcs_sync.systems.kubernetes.templates import View, copy_of, pod_templates
from bcs_sync.systems.kubernetes.wire import Json

# A list or an object, and the index or key in it.
_Place = tuple[Any, Any]

# A step in brackets, as in containers[*], containers[0] and annotations['a.b/c']; or else one up to the next dot.
_STEP = re.compile(r"""\[(?:(?P<index>\*|-?[0-9]+|)|'(?P<single>[^']+)'|"(?P<double>[^"]+)")\]|(?P<key>[^.\[]+)|\.""")
_INDEX = re.compile(r"-?[0-9]{1,9}")

# Those of kubectl, kapp, Rancher, Banzai Cloud's operators, Metacontroller and their like.
_NAME_OF_COPY = re.compile(r"last-?applied(?!-?(at|by|time|hash|version|revision))|/applied$|/original(-diff)?$", re.I)
_KEYS_OF_COPY = ("apiVersion", "metadata", "spec", "data", "stringData", "binaryData")
# How gzip and zip begin in base64.
_PACKED = ("H4sI", "UEsDB")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{8,}={0,2}")


class _Key(NamedTuple):
    """A key may hold dots itself, as most annotations do, and so take several steps."""

    text: str
    matches: Callable[[str], object] | None  # for one with a wildcard
    next_step: int


class _Path:
    def __init__(self, steps: Sequence[str]) -> None:
        self.steps = steps
        self._keys = [
            [_key(".".join(steps[start:end]), end) for end in range(start + 1, len(steps) + 1)]
            for start in range(len(steps))
        ]

    def places_in(self, value: Json) -> Iterator[_Place]:
        """Without recursion, and no value twice at one step, however deep the object and however wild the path."""
        waiting: list[tuple[Any, int]] = [(value, 0)]
        seen = set()
        while waiting:
            parent, step = waiting.pop()
            children = self._fields if isinstance(parent, dict) else self._items
            for key, next_step in children(parent, step):
                if next_step == len(self.steps):
                    yield parent, key
                elif isinstance(child := parent[key], dict | list) and (id(child), next_step) not in seen:
                    seen.add((id(child), next_step))
                    waiting.append((child, next_step))

    def _fields(self, parent: Json, step: int) -> Iterator[tuple[Any, int]]:
        for text, matches, next_step in self._keys[step]:
            if matches:
                yield from ((key, next_step) for key in parent if matches(key))
            elif text in parent:
                yield text, next_step

    def _items(self, parent: list[Any], step: int) -> Iterator[tuple[Any, int]]:
        text = self.steps[step]
        if text == "*":
            yield from ((index, step + 1) for index in range(len(parent)))
        elif _INDEX.fullmatch(text):
            if -len(parent) <= int(text) < len(parent):
                yield int(text) % len(parent), step + 1
            yield from ((index, step) for index, item in enumerate(parent) if isinstance(item, dict))
        else:
            yield from ((index, step) for index in range(len(parent)))


class Masks:
    """Those that cover one kind. It remembers which of its own have matched."""

    def __init__(self, masks: Iterable[Mask], kind: str, disproved: set[Text] | None = None) -> None:
        """`disproved` gets the problem of another kind's mask that has matched here, and so does hide something."""
        masks = [mask for mask in masks if mask.covers(kind)]
        self._kind, self._disproved = kind, set() if disproved is None else disproved
        self._masks = [(mask, _paths(tuple(mask.path))) for mask in masks if not mask.exact]
        self._exact = [mask for mask in masks if mask.exact]
        self.forget_matches()

    def __bool__(self) -> bool:
        return bool(self._masks or self._exact)

    def forget_matches(self) -> None:
        self._matched: set[int] = set()
        self._has_objects = False

    def apply(self, value: Json) -> None:
        self._has_objects = True
        metadata = value["metadata"]
        places = [place for mask in self._exact for place in _exact_places(mask, value)]
        keys: set[str] = set()
        views: dict[str, list[Json]] = {}  # by the kind that a mask names
        for number, (mask, paths) in enumerate(self._masks):
            if mask.namespace not in ("", metadata.get("namespace", "")):
                continue
            if not (mask.is_for(self._kind) or any(path.steps[0] != "status" for path in paths)):
                continue  # no template has a status
            if mask.kind not in views:
                views[mask.kind] = self._views(mask, value)
            for view in views[mask.kind]:
                keys.update(step for path in paths for step in (path.steps[0], path.steps[-1]))
                if found := [place for path in paths for place in path.places_in(view)]:
                    if number not in self._matched and not mask.is_for(self._kind):
                        self._disproved.add(_describe(mask))
                    self._matched.add(number)
                    places += found
        holders = {id(each): each for each in chain([value], *views.values())} if keys else {}
        for holder in holders.values():
            match holder:
                case {"metadata": {"annotations": dict(annotations)}}:
                    places += [(annotations, name) for name, text in annotations.items() if _is_copy(name, text, keys)]
        _remove(places)

    def _views(self, mask: Mask, value: Json) -> list[Json]:
        """What `value` holds of the mask's kind."""
        if mask.is_for(self._kind):
            return [value]
        if mask.is_for("Pod"):
            return list(pod_templates(value))
        return [copy] if (copy := copy_of(entry_of(mask.kind).kind, self._kind, value)) else []

    def have_yet_to_match(self) -> bool:
        return self._has_objects and len(self._matched) < len(self._masks)

    def problems(self) -> list[Text]:
        """A kind without objects shows nothing about its masks."""
        return [
            _describe(mask)
            for number, (mask, _) in enumerate(self._masks)
            if self._has_objects and mask.is_for(self._kind) and number not in self._matched
        ]


def _exact_places(mask: Mask, value: Json) -> Iterator[_Place]:
    """As bcs-k8s-watch reads a mask: a step is a whole key, or an index that leads to an object in a list."""
    group, wanted = group_of(str(value.get("apiVersion", ""))), entry_of(mask.kind).group
    is_of_the_kind = group in BUILT_IN_GROUPS if wanted is None else group == wanted
    if not is_of_the_kind or mask.namespace not in ("", value["metadata"].get("namespace", "")):
        return
    parent: Any = value
    *way, last = mask.path
    for step in way:
        if isinstance(parent, list):
            is_index = re.fullmatch(r"\+?[0-9]{1,9}", step) and int(step) < len(parent)
            parent = parent[int(step)] if is_index and isinstance(parent[int(step)], dict) else None
        else:
            parent = parent.get(step) if isinstance(parent, dict) else None
    if isinstance(parent, dict) and last in parent:
        yield parent, last


def _describe(mask: Mask) -> Text:
    scope = Finding("in-namespace", namespace=repr(mask.namespace)) if mask.namespace else ""
    path = ".".join(mask.path)
    return Finding("mask-idle", path=repr(path), kind=mask.kind, scope=scope)


@lru_cache(maxsize=1024)
def _paths(path: tuple[str, ...]) -> list[_Path]:
    return [_Path(steps) for steps in _readings(path)]


def _readings(path: Sequence[str]) -> set[tuple[str, ...]]:
    """As it is written, since a key may hold brackets, and with its brackets read as steps."""
    text = ".".join(path).removeprefix("$.").replace("\\.", ".")
    found = list(_STEP.finditer(text))
    steps = tuple(each[each.lastgroup] or "*" for each in found if each.lastgroup)
    is_whole = steps and sum(len(each[0]) for each in found) == len(text)
    return {tuple(path), steps} if is_whole else {tuple(path)}


def _key(text: str, next_step: int) -> _Key:
    if "*" not in text:
        return _Key(text, None, next_step)
    pattern = re.sub(r"[\[?]", r"[\g<0>]", text)
    return _Key(text, lambda key: fnmatch.fnmatchcase(key, pattern), next_step)


def _is_copy(name: str, text: Any, masked_keys: set[str]) -> bool:
    """Goes by its looks too, since there are more apply tools than we know."""
    if _NAME_OF_COPY.search(name):
        return True
    if not isinstance(text, str):
        return False
    if text.startswith(_PACKED):
        return True
    if _BASE64.fullmatch(text):
        with suppress(ValueError):
            text = base64.b64decode(text).decode()
    return bool(_pattern_of_copy(frozenset(masked_keys)).search(text))


@lru_cache(maxsize=256)
def _pattern_of_copy(masked_keys: frozenset[str]) -> re.Pattern[str]:
    keys = "|".join(map(re.escape, sorted({*_KEYS_OF_COPY, *masked_keys})))
    return re.compile(rf'"({keys})\\*"\s*:|^({keys}):\s', re.MULTILINE)


def _remove(places: Iterable[_Place]) -> None:
    """A list's items go from the last to the first, so that each index means what it did."""
    distinct = {(id(parent), key): parent for place in places for parent, key in _real_places(*place)}
    for identity, key in sorted(distinct, reverse=True):
        del distinct[identity, key][key]


def _real_places(parent: Any, key: Any) -> Iterator[_Place]:
    """Taking a value out of a view would leave it in the object, so it is emptied."""
    if isinstance(parent, View):
        for name in parent[key]:
            yield from _real_places(parent[key], name)
    else:
        yield parent, key
