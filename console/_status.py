"""`status`: a table of every cluster and target, and what is wrong."""

from dataclasses import asdict
from typing import Any

from bcs_sync.errors import SyncError
from console import _health
from console._observe import ClusterState, Observation, observe
from console._output import print_json, print_table, say
from console._scope import Scope

_HEADINGS = ("CLUSTER", "TARGET", "RECORDS", "PENDING", "LAG", "FAILED", "HELD", "RECONCILED")


def status(scope: Scope, *, as_json: bool) -> int:
    try:
        seen = observe(scope)
        problems = _health.problems(seen)
    except SyncError as error:
        seen, problems = Observation(scope), [str(error)]
    notes = [*_health.settings_notes(seen), *_health.source_notes(seen), *_dry_run_notes(seen)]
    clusters = [_summary(each) for each in seen.clusters]
    if as_json:
        print_json(
            {
                "healthy": not problems,
                "problems": problems,
                "notes": notes,
                "clusters": clusters,
                "processes": [asdict(each) for each in seen.processes],
            }
        )
    else:
        _print(clusters, problems, notes)
    return 1 if problems else 0


def _dry_run_notes(seen: Observation) -> list[str]:
    return [
        f"{each.cluster.id} {name}: would create {target.report.create:,}, update {target.report.update:,} "
        f"and delete {target.report.delete + sum(target.report.held.values()):,}"
        for each in seen.clusters
        for name, target in each.targets.items()
        if each.cluster.dry_run and target.planned
    ]


def _summary(state: ClusterState) -> dict[str, Any]:
    return {
        "cluster": state.cluster.id,
        "watcher": state.source.leader,
        "objects": state.source.objects,
        "dry_run": state.cluster.dry_run,
        "targets": [
            {
                "target": name,
                "records": target.records,
                "pending": target.pending,
                "lag_seconds": target.lag,
                "failed": target.failed,
                "held": target.held,
                "seconds_since_reconciliation": target.plan_age,
            }
            for name, target in state.targets.items()
        ],
    }


def _print(clusters: list[dict[str, Any]], problems: list[str], notes: list[str]) -> None:
    rows = [
        (
            cluster["cluster"],
            *(each[field] for field in ("target", "records", "pending")),
            f"{each['lag_seconds']:.1f} s",
            each["failed"],
            sum(each["held"].values()),
            "never" if (age := each["seconds_since_reconciliation"]) is None else f"{age:.0f} s ago",
        )
        for cluster in clusters
        for each in cluster["targets"]
    ]
    if rows:
        print_table(_HEADINGS, rows)
        say("")
    for note in notes:
        say(f"Note: {note}")
    say("Not healthy:" if problems else "Healthy.")
    for problem in problems:
        say(f"  - {problem}")
