"""Whether a target's records were made from a cluster's objects. Each gives None if they do not tell. Pure."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any

import orjson

from bcs_sync.api.target import ObjectsOfKind
from bcs_sync.model.keys import Key, make_key, split_key
from bcs_sync.model.objects import why_unreadable
from bcs_sync.systems.decoding import text_at

# Fewer records than this, with no counterpart in the cluster, may just be leftovers.
_TELLING = 3
# Kubernetes refuses to delete these.
_PERMANENT = {make_key("Namespace", "", name) for name in ("default", "kube-public", "kube-system")}
# Controllers replace all of these in the course of an ordinary day.
_SHORT_LIVED = {"Pod", "ReplicaSet", "Job", "Endpoints", "ControllerRevision"}


def by_uids(
    kinds: Iterable[str], stored_uids: Callable[[str], Mapping[Key, str]], objects_of: ObjectsOfKind
) -> bool | None:
    """It reads no more kinds than it needs, and most often only the namespaces."""
    unmatched, has_other_uid = 0, False
    for kind in sorted(kinds, key=lambda kind: (kind != "Namespace", kind in _SHORT_LIVED, kind)):
        if not (stored := stored_uids(kind)):
            continue
        current = {key: text_at(value, "metadata", "uid") for key, value in parsed(objects_of(kind)) if key in stored}
        matches = {key: uid == stored[key] for key, uid in current.items() if uid}
        if permanent := _PERMANENT & matches.keys():
            return any(matches[key] for key in permanent)
        if any(matches.values()):
            return True
        if kind not in _SHORT_LIVED:
            unmatched, has_other_uid = unmatched + len(stored), has_other_uid or bool(matches)
    return False if has_other_uid or unmatched >= _TELLING else None


def by_overlap(stored: Set[str], current: Set[str]) -> bool | None:
    """For values that no two clusters share, such as the ids of containers."""
    if not stored.isdisjoint(current):
        return True
    return False if current and len(stored) >= _TELLING else None


def by_taskgroup_names(stored: Iterable[str], objects_of: ObjectsOfKind) -> bool | None:
    """The scheduler names a taskgroup index.application.namespace.cluster-number.time."""

    def numbers(names: Iterable[str]) -> Iterator[str]:
        return (parts[3] for name in names if len(parts := name.split(".")) == 5)

    theirs, ours = numbers(stored), set(numbers(split_key(key)[2] for key, _ in objects_of("taskgroup")))
    if (first := next(theirs, None)) is None or not ours:
        return None
    return first in ours or any(number in ours for number in theirs)


def parsed(objects: Iterable[tuple[Key, bytes]]) -> Iterator[tuple[Key, Any]]:
    return ((key, orjson.loads(content)) for key, content in objects if not why_unreadable(content))
