"""What `status` says of the history. Pure."""

from collections.abc import Iterator

from bcs_sync.model.words import ago, duration, some_of
from bcs_sync.report.observe import Observation
from bcs_sync.report.problem import Problem

_MAX_LAG_SECONDS = 60
_WORTH_NOTING_SECONDS = 3600


def problems(seen: Observation) -> list[Problem]:
    return list(_problems(seen))


def lags(seen: Observation) -> dict[str, float]:
    """By cluster, the seconds for which its oldest change has waited for the database."""
    sources = {each.cluster.id: each.source for each in seen.clusters}
    return {name: (each.now - time) / 1000 for name, each in sources.items() if (time := each.history_waits_since)}


def notes(seen: Observation) -> Iterator[str]:
    if seen.clusters and (move := seen.recorder.recent_move(seen.clusters[0].source.now / 1000)):
        yield f"{move}, which lacks the earlier history and audit entries. See docs/history.md"
    overflows = {
        each.cluster.id: age
        for each in seen.clusters
        if (time := each.source.history_refused_at) and (age := (each.source.now - time) / 1000) < _WORTH_NOTING_SECONDS
    }
    if overflows:
        yield (
            f"the history of {some_of(list(overflows))} has a gap, since its queue was full "
            f"{ago(min(overflows.values()))}; see `bcs-sync history --gaps`"
        )


def _problems(seen: Observation) -> Iterator[Problem]:
    settings, recorder = seen.scope.settings, seen.recorder
    late = {cluster: lag for cluster, lag in lags(seen).items() if lag > _MAX_LAG_SECONDS}
    if recorder.error and settings.history.record_objects:
        detail = f"the history is not being recorded, but syncing goes on: {recorder.error}. See docs/history.md"
        yield Problem("history down", detail)
    elif recorder.error:
        detail = f"audit entries, pauses and holds are only in Redis: {recorder.error}. See docs/history.md"
        yield Problem("database down", detail)
    elif late:
        yield Problem(
            "history behind",
            f"the history of {some_of(list(late))} is {duration(max(late.values()))} behind, but syncing goes on. "
            "The database is slow, or no worker serves control",
        )
    if settings.database.file and seen.other_history_file:
        yield Problem(
            "history split",
            f"the history goes to {recorder.place}, but another worker would take it to {seen.other_history_file}. "
            "A fleet on several hosts needs PostgreSQL; set history.url, or give the other workers --no-control",
        )
