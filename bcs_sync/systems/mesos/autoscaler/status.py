"""An autoscaler's status in its node, in upstream's spelling. It and our memory make up for each other. Pure."""

from dataclasses import replace
from datetime import UTC, datetime

from bcs_sync.api.autoscaler import ScalingMemory
from bcs_sync.systems.gojson import ZERO_TIME
from bcs_sync.systems.mesos.autoscaler.objects import Autoscaler, Json, Metric, seconds_of

# A last scale that lies further in the future is a mistake, and must not stop all scaling until then.
_CLOCK_SKEW_SECONDS = 60


def recall(autoscaler: Autoscaler, remembered: ScalingMemory | None, *, now: float, window: float) -> ScalingMemory:
    """A user's edit wipes the status, and our memory may be lost, so the later scale of the two counts."""
    status, memory = autoscaler.status, remembered or ScalingMemory()
    wishes = [(at, wish) for at, wish in memory.wishes if now - at < window]
    if not remembered:
        # Its wishes are lost, or were upstream's. Any of them may have been to stay as it is.
        stamps = [seconds_of(each["Timestamp"]) for each in status["CurrentMetrics"] or ()]
        wishes = [(min(at, now), status["CurrentInstance"]) for at in stamps if now - at < window]
    memory = replace(memory, wishes=wishes, scales=max(memory.scales, status["ScaleNumber"]), problem="")
    if memory.scaled_at + 1 < (scaled_at := seconds_of(status["LastScaleTime"])) < now + _CLOCK_SKEW_SECONDS:
        direction, desired = status["LastScaleOPeratorType"], status["DesiredInstance"]
        return replace(memory, scaled_at=scaled_at, direction=direction, desired=desired)
    return memory


def new_status(autoscaler: Autoscaler, memory: ScalingMemory, *, target_status: str, now: float) -> Json | None:
    """None when the node already says the same."""
    old = autoscaler.status
    is_same_scale = abs(seconds_of(old["LastScaleTime"]) - memory.scaled_at) <= 1
    instances = old["CurrentInstance"] if memory.instances is None else memory.instances
    status = {
        "ScaleNumber": memory.scales,
        "LastScaleTime": old["LastScaleTime"] if is_same_scale else _time(memory.scaled_at),
        "LastScaleOPeratorType": memory.direction or "none",
        "CurrentInstance": instances,
        "DesiredInstance": memory.desired or instances,
        "CurrentMetrics": [
            _current(metric, memory, old["CurrentMetrics"] or [], now) for metric in autoscaler.spec.metrics
        ],
        "TargetRefStatus": target_status,
    }
    return None if status == old else status


def _current(metric: Metric, memory: ScalingMemory, before: list[Json], now: float) -> Json:
    value = memory.usage.get(metric.resource) if metric.target else None
    entry = {"Type": metric.type, "Name": metric.name, "Description": metric.description}
    current = {"Type": "AverageUtilization", "averageUtilization": value or 0}
    for old in before:
        # A value keeps the time at which it was first seen, or the node would be written in every round.
        if entry.items() <= old.items() and (value is None or old["Current"] == current):
            return old
    return entry | {"Current": current, "Timestamp": ZERO_TIME if value is None else _time(now)}


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if seconds > 0 else ZERO_TIME
