"""What `status` has to say of the autoscaler."""

from collections.abc import Iterator, Mapping

from bcs_sync.api.autoscaler import ScalingState
from bcs_sync.fleet.routes import Installation
from bcs_sync.model.findings import Finding
from bcs_sync.settings.plugins import AUTOSCALER

_NAMED_AT_MOST = 10


def problems(installation: Installation, states: Mapping[str, ScalingState]) -> Iterator[Finding]:
    for cluster, state in states.items():
        for reason in round_problems(installation, state):
            yield Finding("not-scaling.reason", cluster, AUTOSCALER, reason=reason)
        named = [
            Finding("autoscaler-failing.error", cluster, AUTOSCALER, name=name, error=each.problem)
            for name, each in state.memories.items()
            if each.problem
        ]
        yield from named[:_NAMED_AT_MOST]
        if len(named) > _NAMED_AT_MOST:
            yield Finding("autoscaler-failing.in-all", cluster, AUTOSCALER, count=len(named))


def round_problems(installation: Installation, state: ScalingState) -> Iterator[Finding]:
    if state.error:
        yield Finding("round-failed", error=state.error)
    if state.seconds_since_round is None:
        yield Finding("no-round-yet")
    elif state.seconds_since_round > 2 * installation.site.table(AUTOSCALER).interval + 30:
        yield Finding("round-overdue", age=state.seconds_since_round)
