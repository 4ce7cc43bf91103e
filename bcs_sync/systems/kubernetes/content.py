"""What of an object enters the ledger. Masks apply here, so that a masked field never reaches Redis."""

from typing import Any

import orjson

from bcs_sync.model.keys import Key, make_key
from bcs_sync.model.objects import unreadable, within_limit
from bcs_sync.systems.gojson import too_deep
from bcs_sync.systems.kubernetes.masks import Masks
from bcs_sync.systems.kubernetes.objects import MAX_BYTES, MAX_LEVELS, may_have_heartbeats, without_heartbeats


def key_of(kind: str, value: dict[str, Any]) -> Key:
    return make_key(kind, value["metadata"].get("namespace", ""), value["metadata"]["name"])


def content_of(value: dict[str, Any], masks: Masks, *, keeps_managed_fields: bool = False) -> tuple[bytes, int]:
    """Its bytes, and a fingerprint that heartbeats leave alone. It changes `value`."""
    metadata = value["metadata"]
    masks.apply(value)
    if not keeps_managed_fields:
        metadata.pop("managedFields", None)
    try:
        content = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
        if may_have_heartbeats(content):
            steady = orjson.dumps(without_heartbeats(value), option=orjson.OPT_SORT_KEYS)
        else:
            steady = content.replace(b'"resourceVersion":' + orjson.dumps(metadata.get("resourceVersion")), b"", 1)
    except orjson.JSONEncodeError as error:
        reason = "it holds a number that is out of range" if "OutOfRange" in str(error) else too_deep(MAX_LEVELS)
        return unreadable(reason), hash(reason)
    return within_limit(content, MAX_BYTES), hash(steady)
