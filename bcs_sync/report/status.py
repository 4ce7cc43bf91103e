"""The fleet's state, its failing objects and its recent reconciliations, as JSON, for commands and the page."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bcs_sync.errors import SyncError
from bcs_sync.fleet.routes import Route, by_cluster
from bcs_sync.ledger.inspecting import Inspector
from bcs_sync.ledger.planning import Journal
from bcs_sync.ledger.reading import read_states
from bcs_sync.logs import iso_time
from bcs_sync.model.findings import Finding, text_of, to_json, worded
from bcs_sync.model.keys import key_parts
from bcs_sync.report import health
from bcs_sync.report.health import by_cause
from bcs_sync.report.notes import notes
from bcs_sync.report.observe import ClusterState, Observation, observe
from bcs_sync.report.redis_servers import ledger_notes
from bcs_sync.report.scope import Scope

Json = dict[str, Any]


def report(scope: Scope, settings_error: str = "") -> Json:
    """With `settings_error`, the scope has the last good settings, or only what finds the fleet."""
    try:
        seen = observe(scope)
        found = health.problems(seen)
    except SyncError as error:
        seen, found = Observation(scope), [Finding("ledger-unreadable.error", error=text_of(error))]
    unhealthy = health.unhealthy_clusters(seen, found)
    if settings_error:
        # The roles' own word is enough, if it is about the same file.
        is_named = any(settings_error.split("\n")[0].rpartition("/")[2] in str(each.error) for each in seen.notices)
        if not is_named:
            found = [*(Finding("settings-refused.error", error=line) for line in settings_error.split("\n")), *found]
    noted = [Finding("partly-read")] if settings_error else [*notes(seen), *ledger_notes(scope.redis_servers)]
    return {
        "healthy": not found,
        "problems": list(map(str, found)),
        "notes": list(map(str, noted)),
        "findings": to_json({"problems": found, "notes": noted}),
        "problem_groups": [group.as_json() for group in by_cause(found)],
        "clusters": [_cluster(each, is_healthy=each.cluster.id not in unhealthy) for each in seen.clusters],
        "processes": [
            {"role": each.role, "name": each.name, "shards": each.shards, "queues": each.queues}
            for each in seen.processes
        ],
    }


def _cluster(state: ClusterState, *, is_healthy: bool) -> Json:
    source = state.source

    def age(time: int | None) -> float | None:
        return (source.now - time) / 1000 if time else None

    time, key, action = source.newest or (0, "", "")
    return {
        "cluster": state.cluster.id,
        "healthy": is_healthy,
        "watcher": source.leader,
        "objects": source.objects,
        "source_read": bool(source.coverage and not source.coverage.incomplete),
        "dry_run": state.cluster.dry_run,
        "newest_change": {"key": key, "action": action, "seconds_ago": age(time)} if time else None,
        "targets": [
            {
                "target": name,
                "state": _in_a_word(state, name),
                "paused": target.paused_at is not None,
                "records": target.records,
                "pending": target.pending,
                "lag_seconds": target.lag,
                "staleness_seconds": None if state.cluster.dry_run else target.staleness,
                "failed": target.failed,
                "held": target.held,
                "held_fingerprint": target.fingerprint or None,
                "unselected": target.report.unselected,
                "unkept": target.report.unkept,
                "pending_events": target.log.pending,
                "seconds_since_write": age(target.written_at),
                "seconds_since_reconciliation": target.plan_age,
            }
            for name, target in state.targets.items()
        ],
    }


def _in_a_word(state: ClusterState, name: str) -> str:
    target = state.targets[name]
    words = {
        "paused": target.paused_at,
        "down": target.down or target.plan_error,
        "unread": not state.source.coverage or state.source.coverage.incomplete,
        "dry-run": state.cluster.dry_run,
        "standby": not target.has_turn,
        "throttled": target.throttled,
        "starting": not target.planned,
        "behind": target.lag > health.MAX_LAG_SECONDS,
        "failing": health.failure_problems(state, name),
        "held": target.held,
        "syncing": target.pending or target.failed,
    }
    return next((word for word, applies in words.items() if applies), "synced")


def failures(routes: Sequence[Route], *, sample: bool = False) -> Iterator[Json]:
    if not routes:
        return
    servers = routes[0].redis_servers
    for cluster, states in read_states(servers, {each.cluster.id: each.targets for each in by_cluster(routes)}).items():
        source, targets = states()
        for name, target in targets.items():
            is_enough = sample or len(target.failures) == target.failed
            for key, failure in (target.failures if is_enough else Inspector(servers, cluster).failures(name)).items():
                seconds = (source.now - failure.since) / 1000
                row = {"cluster": cluster, "target": name, "key": key, **key_parts(key), "attempts": failure.attempts}
                yield worded(row | {"seconds": seconds, "unreadable": failure.unreadable, "error": failure.error})


def reconciliations(routes: Iterable[Route]) -> list[Json]:
    """Those that were asked for, and routine ones with news; the newest first.

    Each is an outcome as `reconcile --json` gives it, with `time`, `manual` and `task_id`.
    `times` and `since` tell where alike routine ones in a row share an entry.
    One that failed may have only `error` of the outcome's fields.
    """
    found = [(each, *route.pair) for route in routes for each in Journal(route.redis_servers, *route.pair).entries()]
    return [
        {
            "time": iso_time(entry.time / 1000),
            "cluster": cluster,
            "target": name,
            "times": entry.times,
            "since": iso_time(entry.since / 1000),
            **entry.outcome,
        }
        for entry, cluster, name in sorted(found, key=lambda each: -each[0].time)
    ]
