"""How many instances there should be. Pure, and in exact fractions: in floats, 25 * (14 / 50) rounds up to 8."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from bcs_sync.systems.mesos.autoscaler.objects import Metric, Spec
from bcs_sync.systems.mesos.settings import AutoscalerTable

UP, DOWN = "scaleUp", "scaleDown"

# By resource: the percentage of each taskgroup that has a sample.
Usage = Mapping[str, Sequence[Fraction]]


class LastScale(NamedTuple):
    direction: str
    seconds_ago: float


class ScaleDecision(NamedTuple):
    instances: int
    because: str
    # What the metrics alone ask for, when they say anything.
    wish: int | None = None


def exact(number: float) -> Fraction:
    return Fraction(str(number))


def average(values: Sequence[Fraction]) -> Fraction | None:
    return round(sum(values, Fraction()) / len(values), 2) if values else None


def decide(
    spec: Spec,
    count: int,
    usage: Usage,
    *,
    rules: AutoscalerTable,
    last: LastScale | None = None,
    highest_wish: int = 0,
) -> ScaleDecision:
    """`highest_wish` is that of the last `down_window` seconds."""
    decision = _by_bounds(spec, count) or _by_metrics(spec, count, usage, exact(rules.tolerance))
    if decision.wish is not None and decision.instances < min(count, highest_wish):
        because = f"{decision.because}, but it wanted {highest_wish} within the last {rules.down_window:g} s"
        decision = ScaleDecision(min(count, highest_wish), because, decision.wish)
    if last and decision.instances != count:
        if decision.instances < count:
            cooldown = rules.down_cooldown
        else:
            cooldown = rules.up_cooldown if last.direction == UP else 0
        if (left := cooldown - last.seconds_ago) > 0:
            because = (
                f"{decision.because}; going to {decision.instances} must wait {ceil(left)} s more after the last scale"
            )
            return ScaleDecision(count, because, decision.wish)
    return decision


def _by_bounds(spec: Spec, count: int) -> ScaleDecision | None:
    if count > spec.maximum:
        return ScaleDecision(spec.maximum, f"the maximum is {spec.maximum}")
    if count < spec.minimum:
        return ScaleDecision(spec.minimum, f"the minimum is {spec.minimum}")
    return None


def _by_metrics(spec: Spec, count: int, usage: Usage, tolerance: Fraction) -> ScaleDecision:
    wishes = [_wish(metric, count, usage.get(metric.resource, ()), tolerance) for metric in spec.metrics]
    # A metric without a value counts as a wish to stay, and wins a tie.
    wish, because = max(wishes, key=lambda each: (count if each[0] is None else each[0], each[0] is None))
    if wish is None:
        return ScaleDecision(count, because)
    bounded = min(max(wish, spec.minimum), spec.maximum)
    limit = "" if bounded == wish else f", and the {'maximum' if bounded < wish else 'minimum'} is {bounded}"
    return ScaleDecision(bounded, because + limit, bounded)


def _wish(metric: Metric, count: int, values: Sequence[Fraction], tolerance: Fraction) -> tuple[int | None, str]:
    if metric.target is None or (mean := average(values)) is None:
        return None, f"{metric.name} has no value"
    target, missing = exact(metric.target), max(count - len(values), 0)
    because = f"{metric.resource} is at {float(mean):g}% against a target of {metric.target:g}%"
    ratio = mean / target
    if missing:
        # They count as idle when the rest are busy, and as fully used when the rest are idle.
        assumed = Fraction(0) if ratio > 1 else max(Fraction(100), target)
        cautious = (mean * len(values) + assumed * missing) / (len(values) + missing) / target
        ratio = cautious if abs(ratio - 1) > tolerance and (cautious > 1) == (ratio > 1) else Fraction(1)
        because += f", with {missing} of {count} not sampled"
    return count if abs(ratio - 1) <= tolerance else ceil(count * ratio), because
