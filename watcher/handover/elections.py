"""Decides whose turn it is to write a cluster's targets: this fleet's, another's, or upstream's.

For storage we join bcs-mesos-watch's own election. For CMDB we stay out of bcs-bkcmdb-synchronizer's,
whose master would hand us a share of its clusters; we yield while any of them is registered, and hold
an election of our own.

One thread makes the ZooKeeper calls for all clusters with the same ensembles. The reader takes its latest results.
One that is won holds for as long as the ZooKeeper session is safe, however slow or broken the later rounds are.
"""

import os
import socket
import time
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import Any

from bcs_sync.fleet.site import site_of
from bcs_sync.ledger.publishing import ElectionResult
from bcs_sync.net import zookeeper
from bcs_sync.net.registry import Member, Registry, RegistryError, registry_in
from bcs_sync.settings import Cluster, Settings
from watcher.handover import rounds

_MESOS_WATCH = "mesosdatawatch"
_SYNCHRONIZER = "bkcmdb-synchronizer"
_OWN_CMDB_ELECTION = "bcs-sync-cmdb"
_PRODUCT = "bcs-sync"

# Slower once all are won, since with many clusters these rounds would be most of an idle watcher's work.
_LEADING_ROUND_SECONDS = 0.5
# A watcher that has not reached Redis for this long makes way for others.
_CANDIDACY_SECONDS = 20
_UNDECIDED = ElectionResult("the election is not decided yet", is_decided=False)


def _is_ours(member: Member) -> bool:
    return str(member.info.get("version")).startswith(_PRODUCT)


def describe_member(member: Member) -> str:
    host = member.info.get("hostname") or member.info.get("ip") or member.node
    shown = "".join(filter(str.isprintable, str(host)[:100]))
    return f"{'another bcs-sync' if _is_ours(member) else 'an upstream instance'} on {shown}"


def has_elections(settings: Settings, cluster: Cluster) -> bool:
    takes_part = settings.election.enabled and not cluster.dry_run and not settings.uses_embedded_store
    return (
        takes_part
        and bool(_elections(settings, cluster))
        and zookeeper.of_services(site_of(settings), cluster) is not None
    )


def _elections(settings: Settings, cluster: Cluster) -> dict[str, str]:
    services = {"cmdb": _OWN_CMDB_ELECTION} | ({"storage": _MESOS_WATCH} if cluster.source == "zookeeper" else {})
    return {target: f"{services[target]}/{cluster.id}" for target in settings.targets_of(cluster) if target in services}


def other_writers(registry: Registry, cluster: Cluster, targets: Collection[str]) -> list[str]:
    """Upstream's daemons that write these targets."""
    daemons = {
        "storage": ("bcs-mesos-watch", f"{_MESOS_WATCH}/{cluster.id}"),
        "cmdb": ("bcs-bkcmdb-synchronizer", _SYNCHRONIZER),
    }
    return [
        f"{daemon} as {describe_member(member)}"
        for target, (daemon, service) in daemons.items()
        if target in targets
        for member in registry.members(service)
        if not _is_ours(member)
    ]


def has_died_here(member: Member) -> bool:
    """Saves waiting for the ZooKeeper session of a killed predecessor to expire."""
    pid = member.info.get("pid")
    if not (_is_ours(member) and member.info.get("hostname") == socket.gethostname() and type(pid) is int and pid > 0):
        return False
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False


class _Candidate:
    def __init__(self, registry: Registry, service: str, name: str, info: dict[str, Any]) -> None:
        self._registry = registry
        self._service = service
        self._info = info
        self._prefix = f"{name}-{info['ip']}"
        self._has_stood = False

    def stand(self, deposed: str | None) -> list[Member]:
        """Register if need be, and return all candidates in order."""
        self._has_stood = True
        for member in self._registry.members(self._service):
            is_deposed = member.node.startswith(f"{deposed}-")
            if (self._is_me(member) and not member.is_own) or is_deposed or has_died_here(member):
                self._registry.remove(self._service, member)
        if not any(map(self._is_me, self._registry.members(self._service))):
            self._registry.register(self._service, self._prefix, self._info)
        return self._registry.members(self._service)

    def result(self, candidates: list[Member]) -> ElectionResult:
        if not candidates:
            return _UNDECIDED
        if self._is_me(first := candidates[0]):
            return ElectionResult() if first.is_own else _UNDECIDED
        return ElectionResult(f"{describe_member(first)} leads the election", has_other_writer=True)

    def withdraw(self) -> None:
        if self._has_stood:
            with suppress(RegistryError):
                for member in filter(self._is_me, self._registry.members(self._service)):
                    self._registry.remove(self._service, member)
                self._has_stood = False

    def _is_me(self, member: Member) -> bool:
        return member.node.startswith(self._prefix)


class Elections:
    def __init__(self, settings: Settings, cluster: Cluster, *, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self.name = f"_c_{uuid.uuid4().hex}"
        self._deposed: str | None = None
        self._candidates: dict[str, _Candidate] = {}
        # A node in the cluster's own ZooKeeper, where bcs-mesos-watch has one too. It decides nothing.
        self._presence: _Candidate | None = None
        self._results: dict[str, ElectionResult] = {}
        self._failure: ElectionResult | None = None  # of the last round
        self._stand_until = 0.0
        self._is_closed, self._has_left = False, True
        self._next_round = 0.0
        # Upstream's watchers that are registered, leading or not.
        self.upstream_watchers: list[str] = []
        ensemble = zookeeper.of_services(site_of(settings), cluster)
        if not ensemble or not has_elections(settings, cluster):
            return
        self._registry = registry_in(ensemble)
        info = _server_info(settings, cluster)
        for target, service in _elections(settings, cluster).items():
            self._candidates[target] = _Candidate(self._registry, service, self.name, info)
        # The synchronizer that registers in ZooKeeper writes only through the pod API.
        self._yields_to_synchronizer = bool(settings.cmdb and settings.cmdb.api == "pods")
        own = zookeeper.of_cluster(site_of(settings), cluster) if "storage" in self._candidates else None
        if own:
            self._presence = _Candidate(registry_in(own), _MESOS_WATCH, self.name, info)
        self._has_left = False
        rounds.join((ensemble, own), self)

    def stand(self) -> None:
        """Be a candidate for a while longer."""
        self._stand_until = time.monotonic() + _CANDIDACY_SECONDS

    def succeed(self, predecessor: str) -> None:
        """The ledger has fenced that watcher, so its node need not wait for its ZooKeeper session to expire."""
        if predecessor != self.name:
            self._deposed = predecessor

    def results(self) -> dict[str, ElectionResult]:
        """Targets without an election are left out."""
        now, results = time.monotonic(), self._results.copy()
        current = {target: result for target, result in results.items() if now < result.valid_until}
        return {target: current.get(target, self._failure or _UNDECIDED) for target in self._candidates}

    def withdraw(self) -> None:
        self._stand_until, self._deposed = 0, None

    def close(self) -> None:
        self._is_closed = True

    def has_left(self) -> bool:
        return self._has_left

    def has_won(self) -> bool:
        """In the last round, however long ago that was."""
        return bool(self._results) and not any(result.standby_reason for result in self._results.values())

    def take_part(self) -> bool:
        if self._is_closed:
            self._leave()
            self._has_left = True
        elif (now := time.monotonic()) >= self._stand_until:
            self._leave()
        elif now >= self._next_round:
            before = self.results()
            self._hold_round()
            self._next_round = now + _LEADING_ROUND_SECONDS if self.has_won() else 0
            if self.results() != before:
                self._on_change()
        return not self._has_left

    def _hold_round(self) -> None:
        try:
            for target, candidate in self._candidates.items():
                safe_until = self._registry.safe_until()
                result = self._result(target, candidate)
                self._results[target] = result if result.standby_reason else replace(result, valid_until=safe_until)
        except RegistryError as error:
            self._failure = ElectionResult(f"the election cannot be held: {error}", has_failed=True)
            now, results = time.monotonic(), self._results.items()
            self._results = {target: won for target, won in results if not won.standby_reason and now < won.valid_until}
            return
        self._failure = None
        if self._presence:
            with suppress(RegistryError):
                self._presence.stand(self._deposed)

    def _result(self, target: str, candidate: _Candidate) -> ElectionResult:
        candidates = candidate.stand(self._deposed)
        if target == "storage":
            self.upstream_watchers = [describe_member(member) for member in candidates if not _is_ours(member)]
        elif self._yields_to_synchronizer and (synchronizers := self._registry.members(_SYNCHRONIZER)):
            return ElectionResult(
                f"bcs-bkcmdb-synchronizer runs as {describe_member(synchronizers[0])}", has_other_writer=True
            )
        return candidate.result(candidates)

    def _leave(self) -> None:
        self._results, self._failure, self.upstream_watchers = {}, None, []
        for candidate in filter(None, (*self._candidates.values(), self._presence)):
            candidate.withdraw()


@cache
def _own_version() -> str:
    return f"{_PRODUCT} {version(_PRODUCT)}"


def _server_info(settings: Settings, cluster: Cluster) -> dict[str, Any]:
    return {
        **dict.fromkeys(("ipv6", "external_ip", "external_ipv6"), ""),
        **dict.fromkeys(("port", "grpc_port", "external_port"), 0),
        "ip": settings.election.address,
        "metric_port": settings.metrics.listen.port if settings.metrics else 0,
        "hostname": socket.gethostname(),
        "scheme": settings.election.scheme,
        "version": _own_version(),
        "cluster": cluster.id,
        "pid": os.getpid(),
    }
