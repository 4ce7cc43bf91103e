"""Each target's staleness, backlog and lag over the last hour, in this process's memory."""

from collections import defaultdict, deque
from typing import NamedTuple

from bcs_sync.report.status import Json

_STEP_SECONDS, _KEPT_SECONDS = 15, 3600


class Sample(NamedTuple):
    """By target. All are empty while Redis is away."""

    time: float
    staleness: dict[str, float]  # of the worst cluster
    lag: dict[str, float]  # of the worst cluster
    pending: dict[str, float]  # of all clusters


class Trends:
    def __init__(self) -> None:
        # One for each step, with its worst values; and then the newest as it is.
        self._steps: deque[Sample] = deque(maxlen=_KEPT_SECONDS // _STEP_SECONDS)
        self.samples: list[Sample] = []

    def add(self, time: float, status: Json) -> None:
        newest = step = _sample(time, status)
        if self._steps and self._steps[-1].time // _STEP_SECONDS == time // _STEP_SECONDS:
            last = self._steps.pop()
            step = Sample(last.time, *map(_worst, last[1:], newest[1:]))
        self._steps.append(step)
        self.samples = [*(each for each in self._steps if 0 < time - each.time <= _KEPT_SECONDS), newest]

    def as_json(self) -> list[Json]:
        return [
            {"time": round(each.time, 1), "staleness": each.staleness, "pending": each.pending} for each in self.samples
        ]


def _sample(time: float, status: Json) -> Sample:
    sample = Sample(time, {}, {}, defaultdict(int))
    for target in (target for cluster in status["clusters"] for target in cluster["targets"]):
        name = target["target"]
        sample.pending[name] += target["pending"]
        sample.lag[name] = max(target["lag_seconds"], sample.lag.get(name, 0))
        if target["staleness_seconds"] is not None:
            sample.staleness[name] = max(round(target["staleness_seconds"], 1), sample.staleness.get(name, 0))
    return sample


def _worst(old: dict[str, float], new: dict[str, float]) -> dict[str, float]:
    return {name: max(old.get(name, 0), new.get(name, 0)) for name in old | new}
