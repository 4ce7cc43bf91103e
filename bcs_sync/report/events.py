"""What `status` says of a cluster's Events. Pure."""

from collections.abc import Iterator

from bcs_sync.model.words import duration
from bcs_sync.report.observe import ClusterState
from bcs_sync.report.problem import Problem

_PATIENCE_SECONDS = 30
_RECENT_SECONDS = 600


def problems(state: ClusterState, name: str) -> Iterator[Problem]:
    target, now = state.targets[name], state.source.now
    if (log := target.log).failing_since and now - log.failing_since > _PATIENCE_SECONDS * 1000:
        yield Problem("Events failing", f"{log.failing:,} Events keep failing, such as {log.error}")
    if log.lag > _PATIENCE_SECONDS and not (target.down or target.plan_error):
        why = "since it is paused" if target.paused_at else f"so {name} is too slow for them, or has no worker"
        yield Problem("Events behind", f"{log.pending:,} Events wait, the oldest for {log.lag:.0f} s, {why}")


def notes(state: ClusterState, name: str) -> Iterator[str]:
    log = state.targets[name].log
    if log.dropped_at and (age := (state.source.now - log.dropped_at) / 1000) < _RECENT_SECONDS:
        yield (
            f"Events were dropped {duration(age)} ago, because too many waited. "
            "Each that the cluster still has is sent later, in its newest version"
        )
