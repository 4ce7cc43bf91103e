"""Whether the fleet has done all the work that it had at some moment."""

import time
from collections.abc import Iterator

from bcs_sync.errors import SyncError
from bcs_sync.fleet import presence
from bcs_sync.fleet.resolving import title_of
from bcs_sync.fleet.routes import Route
from bcs_sync.ledger.reading import LedgerView, TargetState
from bcs_sync.report import health
from bcs_sync.report.observe import ClusterState, Observation, naming_redis_errors, observe
from bcs_sync.report.scope import Scope
from workers.sync.decide import PARK_AFTER_SECONDS, POSTPONE_SECONDS

# A role that has other settings after this long reads another file, or needs a restart.
_TAKING_UP_SECONDS = 10


class CatchUp:
    """Is all the work done that there was at the start? Parked keys and held deletions do not count."""

    def __init__(self, scope: Scope, *, read_afresh: bool = True) -> None:
        """A change may still be on its way to the ledger, so by default this asks for a snapshot."""
        self._scope = scope
        self._read_afresh = read_afresh
        self._fingerprint = presence.fingerprint(scope.settings)
        self._taken_up_by = time.monotonic() + _TAKING_UP_SECONDS
        # All three are on Redis's clock. Work that is queued after the last two does not count.
        self._asked_at: dict[str, int] = {}  # when each cluster was asked for a snapshot
        self._marked_by: dict[tuple[str, str], int] = {}  # when each target was first seen read and planned
        self._read_by: dict[tuple[str, str], int] = {}  # when its Events were first seen all read
        self.seen: Observation | None = None
        self.waiting_for: list[str] = []

    def is_reached(self) -> bool:
        self.seen = None
        try:
            with naming_redis_errors(self._scope.redis_servers):
                self.seen = observe(self._scope)
                self.waiting_for = self._reasons(self.seen)
        except SyncError as error:
            self.waiting_for = [str(error)]
        return not self.waiting_for

    def explanation(self) -> list[str]:
        return self.waiting_for + [str(each) for each in (health.problems(self.seen) if self.seen else ())]

    def _reasons(self, seen: Observation) -> list[str]:
        if time.monotonic() < self._taken_up_by and any(map(self._has_other_settings, seen.processes)):
            return ["the roles have not taken up these settings"]
        reasons = [f"{title_of(each)} has not listed the clusters yet" for each in seen.scope.awaited()]
        reasons += map(str, seen.errors.values())
        return reasons + [work for each in seen.clusters for work in self._unfinished(each)]

    def _has_other_settings(self, process: presence.Process) -> bool:
        return any(process.settings.get(key, digest) != digest for key, digest in self._fingerprint.items())

    def _unfinished(self, state: ClusterState) -> Iterator[str]:
        cluster, source = state.cluster.id, state.source
        if self._read_afresh and cluster not in self._asked_at:
            self._asked_at[cluster] = LedgerView(self._scope.redis_servers, cluster).request_snapshot()
        is_whole = source.coverage and not source.coverage.incomplete_kinds()
        is_read = is_whole and source.is_read_since(self._asked_at.get(cluster, 0))
        if not is_read:
            yield f"{cluster}: the source has not been read in full"
        for name, target in state.targets.items():
            if not (is_planned := target.has_turn and target.planned and not target.plan_due):
                yield f"{cluster} {name}: {'a plan is due' if target.has_turn else 'it is not our turn to write'}"
            if is_read and is_planned:
                self._marked_by.setdefault((cluster, name), source.now)
            else:
                self._marked_by.pop((cluster, name), None)
            marked_by = self._marked_by.get((cluster, name))
            if target.pending and not (marked_by and _has_only_later_work(target, marked_by, now=source.now)):
                yield f"{cluster} {name}: {target.pending:,} pending"
            if is_read and Route(self._scope.installation, state.cluster, name).takes_log:
                yield from (f"{cluster} {name}: {each}" for each in self._unsent_events(state, name))

    def _unsent_events(self, state: ClusterState, name: str) -> Iterator[str]:
        log, now, pair = state.targets[name].log, state.source.now, (state.cluster.id, name)
        if not log.has_caught_up:
            self._read_by.pop(pair, None)
            yield "its Events have not all been read"
            return
        read_by = self._read_by.setdefault(pair, now)
        if log.pending > log.failing and now - log.lag * 1000 <= read_by:
            yield f"{log.pending:,} Events wait"


def _has_only_later_work(target: TargetState, marked_by: int, *, now: int) -> bool:
    """A busy cluster always has something pending."""
    is_retrying = any(
        not failure.unreadable and now - failure.since < PARK_AFTER_SECONDS * 1000
        for failure in target.failures.values()
    )
    return not is_retrying and now - target.lag * 1000 > marked_by + 2 * POSTPONE_SECONDS * 1000
