"""A cluster's access, read again when it has grown old or was refused."""

import math
import threading
import time

from bcs_sync.api.errors import TargetError
from bcs_sync.model.findings import Finding, Text
from bcs_sync.systems.kubernetes.access.kubeconfig import Unusable
from bcs_sync.systems.kubernetes.access.resolving import Access, access_of, stamp_of
from bcs_sync.systems.kubernetes.settings import KubernetesCluster

_RELOAD_SECONDS, _SOONEST_RELOAD_SECONDS = 300, 1


class Credentials:
    """Keeps one cluster's access fresh. Safe to share between threads."""

    def __init__(self, cluster: KubernetesCluster) -> None:
        self._cluster = cluster
        self._lock = threading.Lock()
        self._access: Access | None = None
        self._failure: Text = ""
        self._read_at = self._due_at = -math.inf

    def access(self, *, refused: Access | None = None, may_wait: bool = True) -> Access:
        """It is read again when it is old, or is the one that the server has `refused`. Raises TargetError."""
        asked_at = time.monotonic()
        with self._lock:
            # Threads that waited for one reading share its outcome, so that a plugin runs once.
            if self._read_at < asked_at and (self._access is refused or self._due_at < asked_at):
                self._read(may_wait)
            if not self._access:
                raise TargetError(self._failure)
            return self._access

    def is_outdated(self) -> bool:
        """It is old, or one of its files has changed. This never waits."""
        if not (access := self._access) or self._due_at < time.monotonic():
            return True
        return any(stamp_of(path) != stamp for path, stamp in access.files.items())

    def _read(self, may_wait: bool) -> None:
        seconds = 0.0
        try:
            self._access = access_of(self._cluster, may_wait)
            seconds = max(min(self._access.expires_at - time.time(), _RELOAD_SECONDS), _SOONEST_RELOAD_SECONDS)
        except (Unusable, ValueError) as error:
            cause = Finding("broken-unicode") if isinstance(error, UnicodeError) else error
            self._access, self._failure = None, Finding("login-unusable", origin=_origin_of(self._cluster), error=cause)
        self._read_at = time.monotonic()
        self._due_at = self._read_at + seconds


def _origin_of(cluster: KubernetesCluster) -> Text:
    if cluster.gateway:
        return "[cluster_manager]"
    return str(cluster.kubeconfig) if cluster.kubeconfig else Finding("service-account")
