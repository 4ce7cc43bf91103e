"""What a watcher hands to the recorder. Pure.

A *run* is a watcher's unbroken account of one cluster, in numbered batches. It names every object that there is, then
gives a roll call, and from then on tells each change. So it needs nothing from before it, and repairs any loss.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple, NotRequired, TypedDict

import orjson

CREATED, CHANGED, DELETED = "created", "changed", "deleted"
# These two happened at an unknown time before.
FOUND, MISSING = "found", "missing"

# Its IP, second IP, node, node's IP, images (one a line) and uid.
Facts = tuple[str, str, str, str, str, str]
NO_FACTS: Facts = ("", "", "", "", "", "")
# A key, an action, the facts unless they stay as they were, and the changed fields' names as JSON.
Entry = tuple[str, str, Facts | None, str | None]


class RollCall(TypedDict):
    keys: Sequence[str]
    # Scopes, such as Pod or Pod/shop, in which no span ends. The first have a gap. Earlier releases lack the second.
    unread_kinds: Sequence[str]
    passed_over: NotRequired[Sequence[str]]


class Content(TypedDict):
    # Entries, with the seconds by which they are older than the batch.
    moments: Sequence[tuple[float, Sequence[Entry]]]
    roll_call: RollCall | None


class Batch(NamedTuple):
    run: str
    number: int
    time: float
    packed: bytes


def pack(content: Content) -> bytes:
    return zlib.compress(orjson.dumps(content), 1)


def unpack(packed: bytes) -> Content:
    content: Content = orjson.loads(zlib.decompress(packed))
    return content
