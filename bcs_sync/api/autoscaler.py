"""What the engine asks of a source's autoscaler, and what it keeps for it from round to round."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from bcs_sync.model.findings import Text


@dataclass
class ScalingMemory:
    """Of one autoscaler. Times are Redis's, in seconds."""

    scaled_at: float = 0
    direction: str = "none"
    scales: int = 0
    desired: int = 0
    wishes: list[tuple[float, int]] = field(default_factory=list)
    # The rest is for operators.
    target: str = ""
    instances: int | None = None
    usage: dict[str, float | None] = field(default_factory=dict)
    samples: dict[str, dict[str, float]] = field(default_factory=dict)  # by taskgroup
    decision: str = ""
    problem: Text = ""


class ScalingState(NamedTuple):
    now: float
    paused: bool
    seconds_since_round: float | None
    error: Text
    driver: str
    memories: dict[str, ScalingMemory]  # by namespace/name


class ScalingStore(Protocol):
    """Its writes raise SyncError once the round has lost its lease."""

    def state(self) -> ScalingState: ...

    def samples(self) -> dict[str, list[Any]]: ...

    def keep(self, samples: Mapping[str, tuple[Any, ...]], *, gone: Collection[str]) -> None:
        """Replaces the samples, and forgets the autoscalers that are gone."""

    def remember(self, name: str, memory: ScalingMemory) -> None: ...

    def note_scale(self, name: str, memory: ScalingMemory) -> str:
        """Remembers it, or says why there must be no scale now."""

    def registered(self, driver: str) -> None: ...


class Scaler(Protocol):
    """Serves all the autoscalers of one cluster. In the whole fleet, one round runs at a time."""

    def run(self, store: ScalingStore) -> Mapping[str, int]:
        """One round. It gives counts for the task's result."""

    def close(self) -> None: ...
