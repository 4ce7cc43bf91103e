"""What of an object enters the ledger. Masks apply here, so that a masked field never reaches Redis."""

from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from bcs_sync._keys import Key, make_key
from bcs_sync._kubernetes import without_heartbeats
from bcs_sync._objects import unreadable, within_limit
from bcs_sync.settings._clusters import Mask

# kubectl keeps a copy of the whole object here.
_LAST_APPLIED = ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")


def key_of(kind: str, value: dict[str, Any]) -> Key:
    return make_key(kind, value["metadata"].get("namespace", ""), value["metadata"]["name"])


def content_of(value: dict[str, Any], masks: Iterable[Mask]) -> tuple[bytes, int]:
    """Its bytes, and a fingerprint that heartbeats leave alone. It changes `value`."""
    namespace = value["metadata"].get("namespace", "")
    value["metadata"].pop("managedFields", None)
    for mask in masks:
        if mask.kind.lower() == value["kind"].lower() and mask.namespace in ("", namespace):
            _remove(value, mask.path)
            _remove(value, _LAST_APPLIED)
    try:
        content, steady = (
            orjson.dumps(each, option=orjson.OPT_SORT_KEYS) for each in (value, without_heartbeats(value))
        )
    except orjson.JSONEncodeError:
        return unreadable("it is nested too deeply"), 0
    return within_limit(content), hash(steady)


def _remove(value: Any, path: Sequence[str]) -> None:
    if isinstance(value, list):
        for item in value:
            _remove(item, path)
    elif isinstance(value, dict):
        # A key may hold dots itself, as most annotations do.
        for length in range(1, len(path)):
            _remove(value.get(".".join(path[:length])), path[length:])
        value.pop(".".join(path), None)
