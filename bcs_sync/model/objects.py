"""What a source can say about its objects, beyond their bytes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from bcs_sync.model.keys import Key

# An object's new bytes, or None when the source saw it deleted.
Change = tuple[Key, bytes | None]

# No JSON starts like this.
_UNREADABLE = b"\0unreadable: "
# ZooKeeper's own default limit is 1 MB, and etcd's 1.5 MB.
_MAX_BYTES = 4 << 20


def unreadable(reason: str) -> bytes:
    """Stands for the bytes of an object that exists, but that the source cannot give."""
    return _UNREADABLE + reason.encode()


def within_limit(content: bytes, limit: int = _MAX_BYTES) -> bytes:
    if len(content) <= limit:
        return content
    return unreadable(f"it has {len(content):,} bytes, and the limit is {limit >> 20} MiB")


def why_unreadable(content: bytes) -> str | None:
    return content.removeprefix(_UNREADABLE).decode(errors="replace") if content.startswith(_UNREADABLE) else None


@dataclass(frozen=True)
class Coverage:
    """How far a finished snapshot can be trusted. A kind named in neither field was read whole."""

    # Kind to reason. Absence from such a kind proves nothing.
    incomplete: Mapping[str, str] = field(default_factory=dict)
    # Kind to reason. Its own node is gone, which looks more like an accident than like a clean-up.
    absent: Mapping[str, str] = field(default_factory=dict)
    # The root is gone too: the cluster is brand new, or its address is mistyped.
    rootless: bool = False


class Replacing(IntEnum):
    """What a write may delete in order to make it again."""

    NOTHING = 0
    ITSELF = 1
    WITH_DEPENDANTS = 2
