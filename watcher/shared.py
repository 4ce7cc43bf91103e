"""What the readers of one watcher share."""

from dataclasses import dataclass, field

from bcs_sync.fleet.broker import Sender
from bcs_sync.fleet.routes import Installation
from watcher.slots import SnapshotSlots

# Heartbeats are most of an idle watcher's work, so with many clusters each has fewer.
_HEARTBEATS_PER_SECOND = 50
SHORTEST_HEARTBEAT_SECONDS, _LONGEST_HEARTBEAT_SECONDS = 0.25, 2.5


@dataclass
class Shared:
    installation: Installation  # the latest, for the keys that take effect at once
    sender: Sender
    clusters: int = 1
    slots: SnapshotSlots = field(default_factory=SnapshotSlots)

    @property
    def heartbeat_seconds(self) -> float:
        seconds = self.clusters / _HEARTBEATS_PER_SECOND
        return min(max(seconds, SHORTEST_HEARTBEAT_SECONDS), _LONGEST_HEARTBEAT_SECONDS)
