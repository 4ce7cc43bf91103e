"""What `status` says of the history. Pure."""

from collections.abc import Iterator

from bcs_sync.history.location import sqlite_file
from bcs_sync.model.words import ago, duration, some_of
from bcs_sync.report.observe import Observation
from bcs_sync.report.problem import Problem

_MAX_LAG_SECONDS = 60
_WORTH_NOTING_SECONDS = 3600
_MOVE_WORTH_NOTING_SECONDS = 86_400


def problems(seen: Observation) -> list[Problem]:
    """Only with a [history] table. A fleet that never asked for a history is healthy without one."""
    return list(_troubles(seen)) if _is_asked_for(seen) else []


def notes(seen: Observation) -> Iterator[str]:
    if not _is_asked_for(seen):
        yield from map(str, _troubles(seen))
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


def _is_asked_for(seen: Observation) -> bool:
    return bool(seen.scope.settings.history.model_fields_set)


def _troubles(seen: Observation) -> Iterator[Problem]:
    recorder = seen.recorder
    if not (seen.scope.settings.history.record_objects and seen.clusters):
        return
    lags = {
        each.cluster.id: lag
        for each in seen.clusters
        if (time := each.source.history_waits_since) and (lag := (each.source.now - time) / 1000) > _MAX_LAG_SECONDS
    }
    if recorder.error:
        detail = f"the history is not being recorded, but syncing goes on: {recorder.error}. See docs/history.md"
        yield Problem("history down", detail)
    elif lags:
        yield Problem(
            "history behind",
            f"the history of {some_of(list(lags))} is {duration(max(lags.values()))} behind, but syncing goes on. "
            "The database is slow, or no worker of this release serves control",
        )
    if sqlite_file(seen.scope.settings) and (split := _split(seen)):
        yield Problem("history split", f"{split}. A fleet on several hosts needs PostgreSQL; set history.url")


def _split(seen: Observation) -> str | None:
    recorder = seen.recorder
    if seen.clusters[0].source.now / 1000 - recorder.moved_at < _MOVE_WORTH_NOTING_SECONDS:
        return f"the history went to {recorder.former_place}, and now goes to {recorder.place}"
    if seen.other_history_file:
        return f"the history goes to {recorder.place}, but another worker would take it to {seen.other_history_file}"
    return None
