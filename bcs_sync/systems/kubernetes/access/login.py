"""Credentials for a task, which must not wait. Files are read, and plugins run, on a few threads of the process."""

import time
from collections.abc import Callable

from bcs_sync.api.errors import TargetError
from bcs_sync.model.findings import Finding, Text
from bcs_sync.systems.kubernetes.access.credentials import Credentials
from bcs_sync.systems.kubernetes.access.resolving import Access, MustWait
from bcs_sync.systems.kubernetes.settings import KubernetesCluster
from bcs_sync.systems.kubernetes.tasks import Future, Pool, Task, sleep, wait_until

_CHECK_SECONDS = 8
# Apart, so that plugins that hang hold up neither plain kubeconfigs nor, after their first failure, other plugins.
_FILES, _LOGINS, _FAILED_LOGINS = Pool("kubeconfigs", 2), Pool("logins", 12), Pool("failed logins", 4)

# The clusters whose plugin or issuer failed last time. It outlasts their sources.
_failed: set[str] = set()


class Login:
    def __init__(self, cluster: KubernetesCluster, notify: Callable[[], None]) -> None:
        self.changes = 0  # how often the access has changed
        self.problem: Text = ""
        self._cluster, self._notify = cluster.id, notify
        self._credentials = Credentials(cluster)
        self._access: Access | None = None
        self._reading: Future[Access] | None = None

    def access(self, *, refused: Access | None = None) -> Task[Access]:
        if self._access and self._access is not refused and time.time() < self._access.expires_at:
            return self._access
        return (yield from self._shared_reading(refused))

    def keep_fresh(self) -> Task[None]:
        """While a file is broken, as it may be halfway through a rotation, the last good access stays in use."""
        while True:
            yield from sleep(_CHECK_SECONDS)
            if (before := self._access) and self._credentials.is_outdated():
                try:
                    yield from self._shared_reading(before)
                except TargetError as error:
                    self.problem = Finding("earlier-credentials", error=error)

    def close(self) -> None:
        if self._reading:
            self._reading.close()

    def _shared_reading(self, refused: Access | None) -> Task[Access]:
        if not self._reading or self._reading.is_done:
            self._reading = Future(self._read(refused))
        return self._reading.result()

    def _read(self, refused: Access | None) -> Task[Access]:
        try:
            access = yield from self._read_in(_FILES, refused, may_wait=False)
        except MustWait:
            pool = _FAILED_LOGINS if self._cluster in _failed else _LOGINS
            try:
                access = yield from self._read_in(pool, refused, may_wait=True)
            except TargetError:
                _failed.add(self._cluster)
                raise
            _failed.discard(self._cluster)
        if self._access is not None and access != self._access:
            self.changes += 1
        self._access, self.problem = access, ""
        return access

    def _read_in(self, pool: Pool, refused: Access | None, *, may_wait: bool) -> Task[Access]:
        future = pool.submit(lambda: self._credentials.access(refused=refused, may_wait=may_wait))
        future.add_done_callback(lambda _: self._notify())
        try:
            yield from wait_until(future.done)
        finally:
            future.cancel()
        return future.result()
