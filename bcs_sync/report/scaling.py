"""What `status` has to say of the autoscaler."""

from collections.abc import Iterator, Mapping

from bcs_sync.api.autoscaler import ScalingState
from bcs_sync.model.words import duration
from bcs_sync.report.problem import Problem
from bcs_sync.settings import Settings
from bcs_sync.settings.plugins import AUTOSCALER

_NAMED_AT_MOST = 10


def problems(settings: Settings, states: Mapping[str, ScalingState]) -> Iterator[Problem]:
    for cluster, state in states.items():
        for detail in round_problems(settings, state):
            yield Problem("not scaling", detail).about(cluster, AUTOSCALER)
        named = [
            Problem("autoscaler failing", each.problem, cluster, AUTOSCALER, subject=f"{cluster} autoscaler {name}")
            for name, each in state.memories.items()
            if each.problem
        ]
        yield from named[:_NAMED_AT_MOST]
        if len(named) > _NAMED_AT_MOST:
            detail = f"{len(named):,} autoscalers have a problem in all; see `bcs-sync autoscalers`"
            yield Problem("autoscaler failing", detail, cluster, AUTOSCALER, subject=cluster)


def round_problems(settings: Settings, state: ScalingState) -> Iterator[str]:
    assert settings.autoscaler is not None
    if state.error:
        yield f"its last round failed: {state.error}"
    if state.seconds_since_round is None:
        yield "no round has run yet; it takes beat and a worker of the autoscale pool"
    elif state.seconds_since_round > 2 * settings.autoscaler.interval + 30:
        yield f"its last round was {duration(state.seconds_since_round)} ago; see the autoscale pool's log"
