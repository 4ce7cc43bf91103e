"""The readers of one watcher. It compares those that the settings want with those that run."""

import logging
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from bcs_sync.fleet.routes import Route
from bcs_sync.fleet.site import NOT_OF_A_CLIENT
from bcs_sync.fleet.sources import notifies
from bcs_sync.ledger.publishing import Publisher
from bcs_sync.model import cluster_patterns
from bcs_sync.settings import Cluster, Settings
from bcs_sync.settings.plugins import SOURCES
from watcher.balance import clusters_to_take
from watcher.reader import ClusterReader
from watcher.shared import Shared
from watcher.steps import Job, StepPool

_log = logging.getLogger(__name__)

# A reader whose step has taken this long hangs, and should lose its lease.
_HANG_SECONDS = 20
# A cluster that we could not read is left with its leader for this long.
_BARRED_SECONDS = 60
_STOP_SECONDS = 10
# Readers take these keys from the latest settings as they go, or never need them.
_NOT_OF_A_SOURCE = NOT_OF_A_CLIENT | {"autoscaler"}
# A cluster's keys that only the workers use, and that change while its settings do not.
_NOT_OF_A_READER = {"former_biz_ids", "cmdb_fields", "operator"}


class _Wanted(NamedTuple):
    cluster: Cluster
    interests: dict[str, frozenset[str]]
    # All that a reader is made from. When it changes, so must the reader.
    basis: list[Any]


class _Running(NamedTuple):
    reader: ClusterReader
    job: Job
    basis: list[Any]


class Readers:
    def __init__(self, shared: Shared, only: str | None) -> None:
        self._shared, self._only = shared, only
        self._pool = StepPool()
        self._wanted: dict[str, _Wanted] | None = None
        self._running: dict[str, _Running] = {}
        self._balance_at = 0.0

    def follow(self, settings: Settings) -> list[str]:
        """Stops first, and starts after. Returns the clusters whose readers have ended for good."""
        if self._wanted is None or settings is not self._shared.settings:
            self._shared.settings = settings
            self._wanted = dict(self._wanted_by(settings))
        departed = []
        for name, (reader, job, basis) in list(self._running.items()):
            wanted = self._wanted.get(name)
            if job.error:
                raise job.error
            if job.has_ended or (reader.is_stopping and job.has_stalled(_HANG_SECONDS)):
                del self._running[name]
                if not wanted:
                    departed.append(name)
            elif not reader.is_stopping and (not wanted or wanted.basis != basis):
                _log.info("%s: %s", name, "its settings changed" if wanted else "it left the list")
                reader.is_stopping = True
                job.wake()
        for name, wanted in self._wanted.items():
            if name not in self._running:
                self._start(wanted)
        return departed

    def found_records(self) -> Iterator[tuple[str, str, str]]:
        for name, (reader, _, _) in self._running.items():
            while not reader.found_records.empty():
                yield name, *reader.found_records.get()

    def found_kinds(self) -> Iterator[tuple[str, Mapping[str, str]]]:
        for name, (reader, _, _) in self._running.items():
            if kinds := reader.found_kinds:
                reader.found_kinds = {}
                yield name, kinds

    def balance(self) -> None:
        readers, now = [each.reader for each in self._running.values()], time.monotonic()
        if any(reader.wants_lead for reader in readers):
            # What we know of the other leaders is a heartbeat old, and third watchers have been moving clusters too.
            self._balance_at = now + self._shared.heartbeat_seconds / 2
        if now < self._balance_at:
            return
        standbys = {each.cluster.id: each for each in readers if not each.leads and each.ledger.leader.token}
        for name in clusters_to_take(
            sum(reader.leads for reader in readers),
            {name: reader.ledger.leader.process for name, reader in standbys.items()},
            barred={name for name, reader in standbys.items() if now - reader.failed_trial_at < _BARRED_SECONDS},
        ):
            standbys[name].wants_lead = True
            standbys[name].wake()
            self._balance_at = now + self._shared.heartbeat_seconds

    def leases(self) -> list[Publisher]:
        """Those that should be kept. Any thread may ask."""
        running = list(self._running.values())
        return [reader.ledger for reader, job, _ in running if reader.leads and not job.has_stalled(_HANG_SECONDS)]

    def any_has_stalled(self, seconds: float) -> bool:
        return any(each.job.has_stalled(seconds) for each in self._running.values())

    def close(self) -> None:
        for reader, job, _ in self._running.values():
            reader.is_stopping = True
            job.wake()
        deadline = time.monotonic() + _STOP_SECONDS
        while not all(each.job.has_ended for each in self._running.values()) and time.monotonic() < deadline:
            time.sleep(0.02)

    def _wanted_by(self, settings: Settings) -> Iterator[tuple[str, _Wanted]]:
        site = [value for key, value in settings if key not in _NOT_OF_A_SOURCE]
        for cluster in settings.clusters:
            targets = settings.targets_of(cluster)
            if targets and (not self._only or cluster_patterns.matches(self._only, cluster.id)):
                interests = {target: Route(settings, cluster, target).kinds for target in targets}
                basis = [
                    [value for key, value in cluster if key not in _NOT_OF_A_READER],
                    cluster.model_fields_set - _NOT_OF_A_READER,
                    [interests, cluster.found_kinds],
                    [settings.variant_of(target) for target in targets],
                    [settings.election, settings.bcs_zookeeper, settings.zookeeper_auth, settings.zookeeper_tls],
                    site if SOURCES.load(cluster.source).reads_site else None,
                ]
                yield cluster.id, _Wanted(cluster, interests, basis)

    def _start(self, wanted: _Wanted) -> None:
        reader = ClusterReader(self._shared, wanted.cluster, wanted.interests)
        job = self._pool.start(reader.steps(), may_wait=not notifies(wanted.cluster))
        reader.wake = job.wake
        self._running[wanted.cluster.id] = _Running(reader, job, wanted.basis)
        job.wake()
