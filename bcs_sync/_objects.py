"""What a source can say about its objects, beyond their bytes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bcs_sync._keys import Key

# An object's new bytes, or None when the source saw it deleted.
Change = tuple[Key, bytes | None]

# No JSON starts like this.
_UNREADABLE = b"\0unreadable: "


def unreadable(reason: str) -> bytes:
    """Stands for the bytes of an object that exists, but that the source cannot give."""
    return _UNREADABLE + reason.encode()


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
