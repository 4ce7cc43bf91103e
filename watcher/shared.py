"""What the readers of one watcher share."""

from dataclasses import dataclass, field

from bcs_sync.fleet.broker import Sender
from bcs_sync.settings import Settings
from watcher.slots import SnapshotSlots

# Heartbeats are most of an idle watcher's work, so with many clusters each has fewer.
_HEARTBEATS_PER_SECOND = 50
SHORTEST_HEARTBEAT_SECONDS, _LONGEST_HEARTBEAT_SECONDS = 0.25, 2.5


@dataclass
class Shared:
    settings: Settings  # the latest
    sender: Sender
    slots: SnapshotSlots = field(default_factory=SnapshotSlots)

    @property
    def heartbeat_seconds(self) -> float:
        seconds = len(self.settings.clusters) / _HEARTBEATS_PER_SECOND
        return min(max(seconds, SHORTEST_HEARTBEAT_SECONDS), _LONGEST_HEARTBEAT_SECONDS)
