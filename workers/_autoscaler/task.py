"""`bcs.autoscale`."""

from functools import cache, partial

from bcs_sync._parts import AUTOSCALER
from workers import _runtime
from workers._autoscaler.rounds import Rounds
from workers._outcomes import Outcome, outcome_of


@cache
def _rounds(cluster: str) -> Rounds:
    return Rounds(_runtime.settings(), _runtime.settings().cluster(cluster))


def autoscale(cluster: str | None = None) -> list[Outcome]:
    """Sample and scale the targets of every autoscaler, unless that has just been done."""
    clusters = [each.id for each in _runtime.settings()._autoscaled(cluster)]
    return [outcome_of(each, AUTOSCALER, partial(Rounds.run, _rounds(each))) for each in clusters]
