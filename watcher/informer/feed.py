"""What the informer asks of a cluster of either type."""

from typing import Any, Protocol

from bcs_sync.api.source import Source


class Feed(Protocol):
    kind: str

    def open(self) -> Source:
        """Its coverage calls the kind incomplete whenever absence from it proves nothing."""

    def decode(self, content: bytes) -> dict[str, Any]:
        """Raises ShapeError."""
