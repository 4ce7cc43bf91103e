"""What an operator should know of an observation, although nothing is wrong. Pure."""

from collections import defaultdict
from collections.abc import Iterator

from bcs_sync.model.objects import Coverage
from bcs_sync.model.words import some_of
from bcs_sync.report import agreement, events, identities, recording
from bcs_sync.report.gateway_load import gateway_warnings
from bcs_sync.report.health import MAX_LAG_SECONDS, REPAIRS_THAT_SHOW_ANOTHER_WRITER, describe_pause, describe_rewrites
from bcs_sync.report.leftovers import describe_unselected, leftover_notes, leftovers
from bcs_sync.report.listings import listing_notes
from bcs_sync.report.observe import ClusterState, Observation
from bcs_sync.report.unkept import describe_counts, describe_passed_over, describe_unsynced
from bcs_sync.settings.idle import idle_patterns, idle_settings


def notes(seen: Observation) -> list[str]:
    return [
        *settings_notes(seen),
        *_source_notes(seen),
        *gateway_warnings(
            seen.roster.apply(seen.scope.settings),
            {each.cluster.id: each.source.coverage for each in seen.clusters},
            seen.processes,
        ),
        *_target_notes(seen),
        *agreement.notes(seen),
        *recording.notes(seen),
    ]


def settings_notes(seen: Observation) -> list[str]:
    settings = seen.roster.apply(seen.scope.settings)
    notes = []
    if not seen.scope.awaited(seen.roster):
        idle = [
            each.id for each in settings.clusters if not (settings.targets_of(each) or settings.autoscaled(each.id))
        ]
        notes += [f"{cluster} has no target, and is not synced" for cluster in idle]
    dry_runs = [cluster.id for cluster in settings.clusters if cluster.dry_run and seen.scope.covers(cluster.id)]
    notes += [*map(str, idle_settings(seen.scope.settings))] + (settings.cmdb.warnings() if settings.cmdb else [])
    return notes + [f"{cluster} is a dry run: nothing is written; see `bcs-sync diff`" for cluster in dry_runs]


def _source_notes(seen: Observation) -> Iterator[str]:
    settings = seen.scope.settings
    for each in seen.clusters:
        if (coverage := each.source.coverage) and coverage.rootless and coverage.absent:
            [reason, *_] = coverage.absent.values()
            yield f"{each.cluster.id}: {reason}; unless the cluster is new, check its root"
        if each.source.upstream_watchers:
            yield (
                f"{each.cluster.id}: bcs-mesos-watch is registered ({'; '.join(each.source.upstream_watchers)}) "
                "and deletes what is not rewritten for 600 s. While it is our turn, every record is rewritten each "
                f"{settings.election.rewrite_interval:g} s; stop it to end that"
            )
    yield from _passed_over_notes(seen)
    yield from identities.notes(seen)
    yield from map(str, idle_patterns(settings, (each.cluster for each in seen.clusters if each.source.coverage)))
    for synced in seen.roster.apply(settings).clusters:
        if seen.scope.covers(synced.id) and not seen.scope.awaited(seen.roster):
            yield from leftover_notes(settings, seen.roster, synced)
    for provider in settings.providers:
        yield from listing_notes(seen.scope, seen.roster, provider)
    for cluster in filter(seen.scope.covers, seen.roster.departed(settings)):
        yield f"{cluster} is no longer synced, and its records stay; see `bcs-sync retire {cluster}`"


def _passed_over_notes(seen: Observation) -> Iterator[str]:
    """Many clusters have the same role, and share a note."""
    clusters = defaultdict(list)
    for each in seen.clusters:
        for note in describe_passed_over(each.source.coverage or Coverage()):
            clusters[note].append(each.cluster.id)
    return (f"{some_of(alike)}: {note}" for note, alike in clusters.items())


def _unkept_notes(seen: Observation, state: ClusterState, name: str) -> Iterator[str]:
    """Those that this fleet once synced have a note of their own, until they are retired."""
    if coverage := state.source.coverage:
        settings, cluster = seen.scope.settings, state.cluster
        former = leftovers(settings, seen.roster, cluster).get(settings.variant_of(name), [])
        former += seen.roster.kept_kinds.get(cluster.id, ())
        unkept = {kind: count for kind, count in state.targets[name].findings.unkept.items() if kind not in former}
        yield from (f"{cluster.id}: {each}" for each in describe_unsynced(cluster.id, name, unkept, coverage))


def _target_notes(seen: Observation) -> Iterator[str]:
    for cluster in (cluster for cluster, state in seen.scaling.items() if state.paused):
        yield f"{cluster} autoscaler: paused; run `bcs-sync resume --cluster {cluster} --target autoscaler`"
    for each in seen.clusters:
        for name, target in each.targets.items():
            if target.paused_at and target.lag <= MAX_LAG_SECONDS:
                yield f"{each.cluster.id} {name}: {describe_pause(each, name)}"
            yield from (f"{each.cluster.id} {name}: {note}" for note in events.notes(each, name))
            if target.findings.unselected and target.planned:
                yield describe_unselected(each.cluster.id, name, target.findings.unselected)
            if target.findings.unkept:
                yield from _unkept_notes(seen, each, name)
            if target.findings.inherited and target.planned:
                yield (
                    f"{each.cluster.id} {name}: inherited records differ, and keep their ids until their objects "
                    f"change ({describe_counts(target.findings.inherited)}); see `bcs-sync diff`"
                )
            if 0 < target.findings.plans_with_rewrites < REPAIRS_THAT_SHOW_ANOTHER_WRITER:
                yield f"{each.cluster.id} {name}: {describe_rewrites(target)} between the last two reconciliations"
            if each.cluster.dry_run and target.planned:
                yield (
                    f"{each.cluster.id} {name}: would create {target.report.create:,}, update {target.report.update:,} "
                    f"and delete {target.report.delete + sum(target.report.held.values()):,}"
                )
