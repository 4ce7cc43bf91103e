"""`bcs.autoscale`."""

from functools import cache, partial

from bcs_sync.settings.plugins import AUTOSCALER
from workers import shared
from workers.autoscaler.rounds import Rounds
from workers.outcomes import Outcome, outcome_of


@cache
def _rounds(cluster: str) -> Rounds:
    return Rounds(shared.settings(), shared.settings().cluster(cluster))


def autoscale(cluster: str | None = None) -> list[Outcome]:
    """Sample and scale the targets of every autoscaler, unless that has just been done."""
    clusters = [each.id for each in shared.settings().autoscaled(cluster)]
    return [outcome_of(each, AUTOSCALER, partial(Rounds.run, _rounds(each))) for each in clusters]
