"""One kind, on a thread of its own: a list for each snapshot, and a watch from there on.

It lists only when asked. When its watch may have missed something it asks for a snapshot instead,
so that whatever is then absent faces the guard.
"""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from bcs_sync.api.errors import NoAnswer, SourceLost, TargetError, Throttled
from bcs_sync.model.keys import Key
from bcs_sync.model.objects import Change
from bcs_sync.net.http import BadStatus
from bcs_sync.systems.kubernetes.client import EXPIRED, KubernetesClient, Watch
from bcs_sync.systems.kubernetes.content import content_of, key_of
from bcs_sync.systems.kubernetes.discovery import NotServed, Resource, Undiscovered
from bcs_sync.systems.kubernetes.kinds import WORKLOAD_FIELD
from bcs_sync.systems.kubernetes.masks import Masks
from bcs_sync.systems.kubernetes.owners import Owners
from bcs_sync.systems.kubernetes.settings import KubernetesCluster

_FORBIDDEN = 403
_LIST_ATTEMPTS = 3
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 2, 15
_PARENT_PATIENCE_SECONDS = 10
_REPLICA_SETS = Resource("apps/v1", "replicasets")
# These may concern one kind alone.
_ERRORS_OF_A_KIND = (BadStatus, NoAnswer, NotServed, Throttled, Undiscovered)


class Listed(NamedTuple):
    kind: str
    keys: set[Key]


class Unlisted(NamedTuple):
    kind: str
    reason: str
    is_absent: bool
    ends_list: bool  # rather than a watch


class IdleMasks(NamedTuple):
    kind: str
    problems: list[str]


class RelistNeeded:
    """A snapshot is needed."""


News = list[Change] | Listed | Unlisted | IdleMasks | RelistNeeded | Exception


class Follower:
    def __init__(
        self,
        client: KubernetesClient,
        cluster: KubernetesCluster,
        kind: str,
        owners: Owners,
        tell: Callable[[News], None],
    ) -> None:
        self._client, self._cluster, self._kind, self._owners, self._tell = client, cluster, kind, owners, tell
        self._asked, self.has_listed = threading.Event(), threading.Event()
        self._is_closed, self._may_find = False, True
        self._parents: Sequence[Follower] = ()
        self._watch: Watch | None = None
        self._resource: Resource | None = None
        self._fingerprints: dict[Key, int] = {}
        self._masks = Masks(cluster.masks, kind)
        self._mask_problems: list[str] = []
        self._retry_seconds: float = _FIRST_RETRY_SECONDS
        threading.Thread(target=self._run, daemon=True).start()

    def ask_for_list(self, *, after: Sequence["Follower"]) -> None:
        self._parents = after
        self.has_listed.clear()
        self._interrupt()

    def close(self) -> None:
        self._is_closed = True
        self._interrupt()

    def _interrupt(self) -> None:
        self._asked.set()
        if watch := self._watch:
            watch.interrupt()

    def _run(self) -> None:
        try:
            while self._asked.wait() and not self._is_closed:
                self._asked.clear()
                if self._is_closed:
                    return
                self._list_and_watch()
        except TargetError as error:
            self._tell(SourceLost(f"Kubernetes cannot be read: {error}"))
        except Exception as error:
            self._tell(error)

    def _list_and_watch(self) -> None:
        deadline = time.monotonic() + _PARENT_PATIENCE_SECONDS
        for parent in self._parents:
            parent.has_listed.wait(deadline - time.monotonic())
        has_listed = False
        try:
            resource, version = self._list()
            has_listed = True
            self.has_listed.set()
            while not self._asked.is_set():
                version = self._watch_from(resource, version)
        except _ERRORS_OF_A_KIND as error:
            self._resource = None
            if isinstance(error, NoAnswer):
                self._client.probe()  # if the server answers that, the trouble is this kind's alone
            if (status := getattr(error, "status", None)) == 401:
                raise
            if status != EXPIRED or not has_listed:
                trouble = Unlisted(self._kind, self._describe(error), isinstance(error, NotServed), not has_listed)
                self._tell(trouble)
                self.has_listed.set()
                self._await_recovery(trouble, _pause_asked_by(error))
            if not self._asked.is_set():
                self._tell(RelistNeeded())

    def _describe(self, error: TargetError) -> str:
        if isinstance(error, BadStatus) and error.status == _FORBIDDEN:
            if "cannot impersonate" in error.message:
                return f"Kubernetes forbids the kubeconfig's `as`: {error.message}"
            return f"Kubernetes forbids reading {self._kind}; grant list and watch on it"
        return str(error) if isinstance(error, NotServed) else f"{self._kind} cannot be read: {error}"

    def _await_recovery(self, trouble: Unlisted, pause: float) -> None:
        while not self._asked.wait(max(self._retry_seconds, pause)):
            self._retry_seconds = min(self._retry_seconds * 2, _LONGEST_RETRY_SECONDS)
            try:
                _, version = next(self._client.pages(resource := self._discover(), limit=1))
                self._client.watch(resource, version).close()
                return
            except TargetError as error:
                # Discovery tells more than the watch that broke off: an API that is down, or a kind that is gone.
                self._tell(trouble._replace(reason=self._describe(error), ends_list=False))
                pause = _pause_asked_by(error)

    def _discover(self) -> Resource:
        return self._resource or self._client.discover(self._kind, self._cluster.kubernetes_kinds()[self._kind])

    def _list(self, attempts: int = _LIST_ATTEMPTS) -> tuple[Resource, str]:
        self._resource = resource = self._discover()
        self._fingerprints, self._may_find, version = {}, True, ""
        self._masks.forget_matches()
        try:
            for items, version in self._client.pages(resource):  # noqa: B007
                if self._is_closed:
                    raise TargetError("it was closed")
                self._tell([change for item in items for change in self._news_of(item, resource, is_live=False)])
        except BadStatus as error:
            if error.status != EXPIRED or attempts == 1:
                raise
            return self._list(attempts - 1)
        if self._kind == "ReplicaSet":
            self._owners.keep_only(self._fingerprints.keys())
        self._report_masks()
        self._tell(Listed(self._kind, set(self._fingerprints)))
        return resource, version

    def _watch_from(self, resource: Resource, version: str) -> str:
        opened_at = time.monotonic()
        self._watch = watch = self._client.watch(resource, version)
        if self._asked.is_set():
            watch.interrupt()
        for action, value in watch:
            version, self._retry_seconds = value["metadata"]["resourceVersion"], _FIRST_RETRY_SECONDS
            if action == "DELETED":
                self._fingerprints.pop(key := key_of(self._kind, value), None)
                self._tell([(key, None)])
            elif action != "BOOKMARK" and (changes := self._news_of(value, resource, is_live=True)):
                self._tell(changes)
                self._report_masks()
        self._asked.wait(opened_at + 0.5 - time.monotonic())  # a proxy may end every stream at once
        return version

    def _report_masks(self) -> None:
        if (problems := self._masks.problems()) != self._mask_problems:
            self._mask_problems = problems
            self._tell(IdleMasks(self._kind, problems))

    def _news_of(self, value: dict[str, Any], resource: Resource, *, is_live: bool) -> list[Change]:
        key = key_of(self._kind, value)
        value |= {"apiVersion": resource.api_version, "kind": self._kind}  # the items of a list lack them
        if self._kind == "ReplicaSet" and self._owners.note(key, value) and is_live:
            self._tell(RelistNeeded())
        if self._kind == "Pod":
            with suppress(BadStatus):  # without ReplicaSets, the target goes by the pod's own labels
                workload = self._owners.workload_of(value, self._find_replica_set)
                value |= {} if workload is None else {WORKLOAD_FIELD: workload}
        content, fingerprint = content_of(value, self._masks)
        is_heartbeat = is_live and self._fingerprints.get(key) == fingerprint
        self._fingerprints[key] = fingerprint
        return [] if is_heartbeat else [(key, content)]

    def _find_replica_set(self, namespace: str, name: str) -> dict[str, Any] | None:
        """Once forbidden, it does not ask again for every pod, but at the next list."""
        if not self._may_find:
            raise BadStatus(_FORBIDDEN)
        try:
            return self._client.find(_REPLICA_SETS, namespace, name)
        except BadStatus as error:
            self._may_find = error.status != _FORBIDDEN
            raise


def _pause_asked_by(error: TargetError) -> float:
    return error.seconds if isinstance(error, Throttled) else 0
