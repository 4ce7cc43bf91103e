"""One cluster's reader: it stands by or leads, and while it leads it keeps a connection to the source.

Its steps run one at a time, so changes reach the ledger in the source's order, and a reader that hangs loses its
lease. Any doubt about Redis or the source ends the epoch, and the next begins with a fresh snapshot.
"""

import logging
import random
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from hashlib import blake2b

import orjson
from redis import RedisError

from bcs_sync.api.errors import FoundKinds, SourceLost
from bcs_sync.api.table import Effect, values_with
from bcs_sync.errors import SyncError
from bcs_sync.fleet.routes import ReaderSpec
from bcs_sync.fleet.sources import OpenSource, open_source
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.base import Deposed, Fenced
from bcs_sync.ledger.publishing import Publisher
from bcs_sync.logs import LogOnce, describe_fault
from bcs_sync.model.findings import Finding, Text, text_of
from bcs_sync.model.guard import OtherCluster
from bcs_sync.model.keys import kind_of
from watcher.elections import Elections
from watcher.following import Following
from watcher.heartbeat import Heartbeats
from watcher.shared import SHORTEST_HEARTBEAT_SECONDS, Shared
from watcher.steps import Steps

_log = logging.getLogger(__name__)

_SHORT_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 30
_HANDOVER_SECONDS, _WITHDRAWAL_SECONDS = 1, 2
# A standby tries the source itself once the leader has failed for this long.
_RELIEF_SECONDS = 3
_TRIAL_SECONDS = 30


def pause_after(failing_seconds: float) -> float:
    """Until the next try of a source. A short outage must end quickly, and a long one must cost the server little."""
    early = min(SHORTEST_HEARTBEAT_SECONDS + failing_seconds, _SHORT_PAUSE_SECONDS)
    return min(max(early, failing_seconds / 4), _LONGEST_PAUSE_SECONDS) * random.uniform(0.8, 1)


def _publisher(spec: ReaderSpec) -> Publisher:
    routes = spec.routes.values()
    kinds = {route.variant: sorted(route.kinds) for route in routes}
    keys = set(values_with(spec.cluster, Effect.RESNAPSHOT))
    table = spec.cluster.model_dump(mode="json", include=keys, exclude_defaults=True)
    return Publisher(
        spec.installation.redis_servers,
        spec.cluster,
        spec.interests,
        view=blake2b(orjson.dumps([table, kinds], option=orjson.OPT_SORT_KEYS), digest_size=8).hexdigest(),
        one_shard=[route.name for route in routes if route.spec.one_shard],
        in_place=[route.name for route in routes if not route.spec.replaces_records],
        deriving=[route.name for route in routes if route.spec.derived_kinds],
        traits=spec.source.traits,
        takes_log=[route.name for route in routes if route.spec.takes_log(spec.cluster)],
    )


class ClusterReader:
    def __init__(self, shared: Shared, spec: ReaderSpec) -> None:
        self.spec, self.cluster = spec, spec.cluster
        self.ledger = _publisher(spec)
        self.leads = False
        self.idle_until = 0.0  # as its last step found it
        # The service sets these three.
        self.wake: Callable[[], None] = lambda: None
        self.is_stopping = False
        self.wants_lead = False
        self.failed_trial_at = float("-inf")
        self.found_kinds: Mapping[str, str] = {}  # that the cluster lacks
        self._shared = shared
        self._elections = Elections(spec, self._wake)
        self.heartbeats = Heartbeats(spec.cluster.id, shared, self.ledger, self._elections)
        self._log_once = LogOnce(_log)
        self._relieve_at = time.monotonic() + _RELIEF_SECONDS
        self._well_at = time.monotonic()  # when its leader, we or another, was last not failing
        self._snapshot_wanted: int | None = None  # as the last pause found it

    def steps(self) -> Steps:
        try:
            yield from self._run()
            with suppress(RedisError, SyncError):
                yield from self._hand_over()
        finally:
            self._elections.close()
        yield from _until(self._elections.has_left, _WITHDRAWAL_SECONDS)

    def _wake(self) -> None:
        self.wake()

    def _run(self) -> Steps:
        cluster, pause = self.cluster.id, SHORTEST_HEARTBEAT_SECONDS
        while not self.is_stopping:
            try:
                if self._start_epoch() or (yield from self._take_over()):
                    yield from self._lead()
                    continue
                self._elections.withdraw()
                self._log_once.report(cluster, "another watcher holds the lease; standing by", logging.INFO)
                pause = SHORTEST_HEARTBEAT_SECONDS
            except Deposed as reason:
                _log.info("%s: %s", cluster, reason)
            except Fenced as reason:
                _log.warning("%s: starting over, because %s", cluster, reason)
            except RedisError as error:
                cause = redis_client.describe_error(self.spec.installation.redis_servers, error)
                self._log_once.report(cluster, f"{cause}; waiting")
            except Exception as error:
                self._log_once.report(cluster, f"{_describe(error)}; waiting")
                yield from self._sleep(pause := min(pause * 2, _SHORT_PAUSE_SECONDS))
            yield self._shared.heartbeat_seconds

    def _take_over(self) -> Generator[float, None, bool]:
        """From a leader that cannot read the source, or that has more than its share. But only if we can read it."""
        leader, now = self.ledger.leader, time.monotonic()
        if not leader.is_failing:
            self._well_at, self._relieve_at = now, now + _RELIEF_SECONDS
        if not self.wants_lead and now < self._relieve_at:
            return False
        try:
            can_read = yield from self._try_source()
            now = time.monotonic()
            self._relieve_at = now + max(_RELIEF_SECONDS, pause_after(now - self._well_at))
            if not can_read:
                self.failed_trial_at = now
            elif self._start_epoch(depose=leader.token, only_if_failing=not self.wants_lead):
                why = "leads more than its share" if self.wants_lead else "cannot read the source"
                _log.info("%s: taking over from a watcher that %s", self.cluster.id, why)
                return True
            return False
        finally:
            self.wants_lead = False

    def _try_source(self) -> Generator[float, None, bool]:
        """Whether it gives this process any object, or at least one whole kind."""
        deadline, traits = time.monotonic() + _TRIAL_SECONDS, self.spec.source.traits
        timeout = 0 if self.spec.source.notifies else SHORTEST_HEARTBEAT_SECONDS
        with suppress(SyncError), closing(self._open_source()) as source:
            source.begin_snapshot((), self.spec.kinds)
            while not self.is_stopping and time.monotonic() < deadline:
                delivery = source.poll(timeout)
                if not self.ledger.trusts(delivery.identity):
                    return False
                if delivery.coverage:
                    return not delivery.coverage.is_blind(self.spec.kinds)
                if any(kind_of(key) not in traits.never_deleted for key, _ in delivery.changes):
                    return True
                yield SHORTEST_HEARTBEAT_SECONDS - timeout
        return False

    def _open_source(self) -> OpenSource:
        return open_source(self.spec, self.spec.kinds, self._wake)

    def _start_epoch(self, depose: str | None = None, *, only_if_failing: bool = False) -> bool:
        results, name = self._elections.results(), self._elections.name
        if leads := self.ledger.lead(results, candidate=name, depose=depose, only_if_failing=only_if_failing):
            self._elections.succeed(self.ledger.predecessor)
        return leads

    def _hand_over(self) -> Steps:
        # Whoever wins the election next must not meet our last writes.
        yield from _until(lambda: self.ledger.resign(at_once=False), _HANDOVER_SECONDS)
        self.ledger.resign()

    def _lead(self) -> Steps:
        self.leads, self.wants_lead, self._well_at = True, False, time.monotonic()
        try:
            while not self.is_stopping:
                following = Following(self.spec, self._shared, self.ledger, self.heartbeats, self._wake)
                following.on_first_snapshot = self._announce
                try:
                    with closing(self._open_source()) as source, closing(following):
                        while not self.is_stopping:
                            wait = following.step(source)
                            self.idle_until = following.idle_until()
                            yield wait
                            self.idle_until = 0
                except (Fenced, RedisError):
                    raise
                except FoundKinds as found:
                    _log.info("%s: %s", self.cluster.id, found)
                    self.found_kinds = found.kinds
                    yield from self._sleep(_SHORT_PAUSE_SECONDS)  # the service replaces this reader meanwhile
                    if not self.is_stopping:
                        self._start_epoch()
                except Exception as error:
                    self._log_once.report(self.cluster.id, f"{_describe(error)}; waiting")
                    if following.coverage:
                        self._start_epoch()
                        if isinstance(error, SourceLost):  # a fault of ours would come straight back
                            self._well_at = time.monotonic()
                    yield from self._pause(error)
        finally:
            self.leads = False

    def _pause(self, error: Exception) -> Steps:
        """New settings cut it short, and so does a command that asks for a snapshot."""
        installation, pause = self._shared.installation, pause_after(time.monotonic() - self._well_at)
        if isinstance(error, OtherCluster):  # `trust` must take effect at once
            pause = min(pause, _SHORT_PAUSE_SECONDS)
        deadline = time.monotonic() + pause
        while True:
            # This also shows that the cluster still has a watcher.
            before, self._snapshot_wanted = self._snapshot_wanted, self.ledger.lose_source(_describe(error))
            if before not in (None, self._snapshot_wanted):
                return
            yield from self._sleep(min(deadline - time.monotonic(), _SHORT_PAUSE_SECONDS))
            if self.is_stopping or time.monotonic() >= deadline or self._shared.installation is not installation:
                return

    def _announce(self) -> None:
        self._log_once.clear(self.cluster.id)
        _log.info("%s: read the source, and now following its changes", self.cluster.id)

    def _sleep(self, seconds: float) -> Steps:
        """Being woken does not cut it short."""
        deadline = time.monotonic() + seconds
        yield max(seconds, 0)
        while not self.is_stopping and (left := deadline - time.monotonic()) > 0:
            yield left


def _until(condition: Callable[[], bool], seconds: float) -> Steps:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        yield 0.02


def _describe(error: Exception) -> Text:
    return text_of(error) if isinstance(error, SyncError) else Finding("source-raised", error=describe_fault(error))
