"""The objects of one kind, in one namespace or in all: a watch, and beside it a list for each snapshot.

It lists only when asked. When its watch may have missed something it asks for a snapshot instead,
so that whatever is then absent faces the guard.

Versions cannot be compared, so order comes from the watch. It starts at the version of a list's first page.
Whatever it then says of an object is newer than the list, which passes over that object.
"""

import time
from collections.abc import Container, Sequence
from contextlib import closing
from typing import NamedTuple

from bcs_sync.api.errors import NoAnswer, TargetError, Throttled
from bcs_sync.model.keys import Key, split_key
from bcs_sync.net.http import BadStatus
from bcs_sync.systems.kubernetes.client import KubernetesClient
from bcs_sync.systems.kubernetes.content import key_of
from bcs_sync.systems.kubernetes.discovery import NotServed, Resource, Undiscovered, discover_at
from bcs_sync.systems.kubernetes.kinds import KUBERNETES_KINDS
from bcs_sync.systems.kubernetes.lists import Pages, PageSize, current_version, find
from bcs_sync.systems.kubernetes.masks import Masks
from bcs_sync.systems.kubernetes.mirror import Mirror, Outbox, Workload
from bcs_sync.systems.kubernetes.narrowing import narrowed
from bcs_sync.systems.kubernetes.owners import Owners
from bcs_sync.systems.kubernetes.settings import KubernetesCluster
from bcs_sync.systems.kubernetes.tasks import AT_ONCE, Slot, Task, sleep, wait_until
from bcs_sync.systems.kubernetes.watch import Watch
from bcs_sync.systems.kubernetes.wire import EXPIRED, FORBIDDEN, NOT_FOUND, Json

_LIST_ATTEMPTS = 3
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 2, 15
_PARENT_PATIENCE_SECONDS = 10
# For a watch to catch up with a list: while it is silent, and in all.
_LAG_SECONDS, _LONGEST_LAG_SECONDS = 1, 30
# Up to this many objects are fetched one by one, or a twentieth of all, and never more than the most.
_FEW_FETCHES, _MOST_FETCHES = 3, 500
# These may concern one kind alone.
_ERRORS_OF_A_KIND = (BadStatus, NoAnswer, NotServed, Throttled, Undiscovered)


class Trouble(NamedTuple):
    reason: str
    is_absent: bool
    is_expected: bool = False  # no problem by itself, though the guard holds the records that it leaves


class _Listed(NamedTuple):
    keys: set[Key]
    differing: dict[Key, str]  # the versions of those that differ from the mirror, and were not delivered


class Follower:
    def __init__(
        self,
        client: KubernetesClient,
        cluster: KubernetesCluster,
        kind: str,
        *,
        namespace: str,
        owners: Owners,
        outbox: Outbox | None,
    ) -> None:
        self.kind, self.owners = kind, owners
        self.watching, self.listing, self.recovering = Slot(), Slot(), Slot()
        self.trouble: Trouble | None = None
        self.wants_list = False
        self._client, self._cluster, self._namespace = client, cluster, namespace
        self._found_version = cluster.matched_kinds().get(kind)
        self._mirror = Mirror(kind, Masks(cluster.masks, kind), outbox, keeps_managed_fields=cluster.managed_fields)
        self._resource: Resource | None = None
        self._page_sizes = {True: PageSize(), False: PageSize()}  # with only metadata, and without
        self._is_whole = False  # the mirror has all objects, as far as the watch has come
        self._touched: set[Key] | None = None  # by the watch, since the running list began
        self._event_at = 0.0
        self._mask_problems: list[str] | None = None
        self._retry_seconds: float = _FIRST_RETRY_SECONDS

    def begin_list(self, known: Container[Key], *, after: Sequence["Follower"]) -> None:
        self.recovering.stop()
        self.listing.stop()
        self._is_whole &= self._mirror.begin_snapshot(known)
        self.wants_list = False
        self.listing.start(self._noting_trouble(self._list(after), is_watch=False))

    def mask_problems(self) -> list[str] | None:
        """None without objects, which show nothing about masks."""
        if self._is_whole:
            self._mask_problems = self._mirror.mask_problems()
        return self._mask_problems

    def close(self) -> None:
        for slot in (self.watching, self.listing, self.recovering):
            slot.stop()

    def _list(self, parents: Sequence["Follower"]) -> Task[None]:
        try:
            self._resource = resource = yield from self._discover()
            if not resource.is_namespaced and self._namespace > min(self._cluster.listed_namespaces(), default=""):
                self.trouble = None
                return  # the follower of the first namespace reads it
            yield from wait_until(lambda: not any(each.listing for each in parents), _PARENT_PATIENCE_SECONDS)
            existing = yield from self._check_watch(resource)
            if existing is None:
                existing = yield from self._start_over(resource)
            self.wants_list |= not self._mirror.end_snapshot(existing | (self._touched or set()))
        finally:
            self._mirror.abandon_snapshot()
            self._touched = None
        self._is_whole = True
        if self.kind in self.owners.kinds:
            self.owners.keep_only(self.kind, self._mirror.keys())
        if not self.recovering:
            self.trouble = None

    def _check_watch(self, resource: Resource) -> Task[set[Key] | None]:
        """The keys of all objects, if their metadata shows that the watch has missed nothing. It runs on meanwhile."""
        if not (self.watching and self._is_whole) or (self.kind == "Pod" and self.owners.have_changed):
            return None
        listed = yield from self._read(resource, only_metadata=True, restarts_watch=False)
        has_caught_up = yield from self._await_watch(listed.differing.keys() | (self._mirror.keys() - listed.keys))
        return listed.keys if has_caught_up and self.watching else None

    def _start_over(self, resource: Resource) -> Task[set[Key]]:
        """With a new watch. Returns the keys of all objects."""
        self._is_whole = False
        if self._mirror.keys():
            keys, differing = yield from self._read(resource, only_metadata=True, restarts_watch=True)
            if len(differing) <= max(_FEW_FETCHES, min(len(keys) // 20, _MOST_FETCHES)):
                for key, version in differing.items():
                    if not (yield from self._fetch(resource, key, version)):
                        keys.remove(key)
                return keys
        return (yield from self._read(resource, only_metadata=False, restarts_watch=True)).keys

    def _read(self, resource: Resource, *, only_metadata: bool, restarts_watch: bool) -> Task[_Listed]:
        for _ in range(_LIST_ATTEMPTS - 1):
            try:
                return (yield from self._read_pages(resource, only_metadata, restarts_watch))
            except BadStatus as error:
                if error.status != EXPIRED:
                    raise
        return (yield from self._read_pages(resource, only_metadata, restarts_watch))

    def _read_pages(self, resource: Resource, only_metadata: bool, restarts_watch: bool) -> Task[_Listed]:
        if restarts_watch:
            self.watching.stop()
            self.recovering.stop()
            self._mirror.api_version, self.wants_list = resource.api_version, False
        if self.kind == "Pod":
            self.owners.forget_answers()
        listed, self._touched = _Listed(set(), {}), set()
        size = self._page_sizes[only_metadata]
        with closing(Pages(self._client, resource, size, only_metadata=only_metadata)) as pages:
            while (items := (yield from pages.next())) is not None:
                if restarts_watch:
                    watch = Watch(self._client, resource, pages.version, seconds=self._cluster.watch_seconds())
                    self.watching.start(self._noting_trouble(watch.follow(self._on_event), is_watch=True))
                    restarts_watch = False
                while items:  # each is freed as it is done
                    key = key_of(self.kind, value := items.pop(0))
                    if not self._cluster.selects(key):
                        continue
                    listed.keys.add(key)
                    is_news = yield from self._take(key, value, only_metadata=only_metadata)
                    if is_news and only_metadata:
                        listed.differing[key] = value["metadata"]["resourceVersion"]
                yield AT_ONCE
        return listed

    def _fetch(self, resource: Resource, key: Key, listed_version: str) -> Task[bool]:
        """False if it is gone."""
        if value := (yield from find(self._client, resource, *split_key(key)[1:])):
            if value["metadata"]["resourceVersion"] != listed_version:
                yield from self._await_watch({key})  # or it might follow this version with an older one
            yield from self._take(key, value, only_metadata=False)
        return value is not None

    def _take(self, key: Key, value: Json, *, only_metadata: bool) -> Task[bool]:
        """An object of a list. True if it is news."""
        workload = yield from self._workload_of(value)
        if key in (self._touched or ()):
            return False
        if self.kind in self.owners.kinds:
            self.owners.note(key, value)
        if self._mirror.confirm(key, value, workload):
            return False
        if not only_metadata:
            self._mirror.put(key, value, workload)
        return True

    def _on_event(self, action: str, value: Json) -> Task[None]:
        self._retry_seconds = _FIRST_RETRY_SECONDS
        if action == "BOOKMARK" or not self._cluster.selects(key := key_of(self.kind, value)):
            return
        if action == "DELETED":
            self._mirror.delete(key)
        else:
            if self.kind in self.owners.kinds:
                self.owners.note(key, value)
            self._mirror.put(key, value, (yield from self._workload_of(value)))
        if self._touched is not None:
            self._touched.add(key)
            self._event_at = time.monotonic()

    def _workload_of(self, value: Json) -> Task[Workload]:
        return (yield from self.owners.workload_of(value)) if self.kind == "Pod" else None

    def _await_watch(self, keys: set[Key]) -> Task[bool]:
        """True once it has told of them all."""
        began = time.monotonic()
        while keys := keys - (self._touched or set()):
            deadline = min(max(began, self._event_at) + _LAG_SECONDS, began + _LONGEST_LAG_SECONDS)
            if time.monotonic() >= deadline or not self.watching:
                return False
            yield deadline
        return True

    def _noting_trouble(self, task: Task[None], *, is_watch: bool) -> Task[None]:
        try:
            yield from task
        except _ERRORS_OF_A_KIND as error:
            if isinstance(error, NoAnswer):
                yield from self._client.probe()  # if the server answers that, the trouble is this kind's alone
            if (status := getattr(error, "status", None)) == 401:
                raise
            resource, self._resource = self._resource, None
            if is_watch and (status == EXPIRED or (status == NOT_FOUND and self._found_version)):
                self.wants_list = True
            elif self._is_expected(error, resource):
                self.trouble = Trouble(self._describe(error, resource), is_absent=True, is_expected=True)
            else:
                self.trouble = Trouble(self._describe(error, resource), isinstance(error, NotServed))
                self.recovering.start(self._recover(self.trouble, _pause_asked_by(error)))

    def _is_expected(self, error: TargetError, resource: Resource | None) -> bool:
        """A pattern's kind may leave, and an account for some namespaces need not read what lies in none."""
        if isinstance(error, NotServed):
            return bool(self._found_version)
        is_optional = self._namespace and all(each.kind != self.kind for each in self._cluster.named_kinds())
        is_forbidden = getattr(error, "status", None) == FORBIDDEN
        return bool(
            is_optional and is_forbidden and resource and not resource.is_namespaced and not self._mirror.keys()
        )

    def _recover(self, trouble: Trouble, pause: float) -> Task[None]:
        while not self.wants_list:
            yield from sleep(max(self._retry_seconds, pause))
            self._retry_seconds = min(self._retry_seconds * 2, _LONGEST_RETRY_SECONDS)
            resource = None
            try:
                version = yield from current_version(self._client, resource := (yield from self._discover()))
                (yield from Watch(self._client, resource, version, seconds=None).open(_LONGEST_RETRY_SECONDS)).close()
                self.wants_list = True
            except TargetError as error:
                self.wants_list = isinstance(error, NotServed) and bool(self._found_version)
                # Discovery tells more than the watch that broke off: an API that is down, or a kind that is gone.
                self.trouble = trouble._replace(reason=self._describe(error, resource))
                pause = _pause_asked_by(error)

    def _discover(self) -> Task[Resource]:
        if self._resource:
            return self._resource
        if self._found_version:
            resource = yield from discover_at(self._client.discovery_document, self.kind, self._found_version)
        else:
            group = self._cluster.kubernetes_kinds().get(self.kind, KUBERNETES_KINDS.get(self.kind))
            resource = yield from self._client.discover(self.kind, group)
        return narrowed(resource, self._cluster, self.kind, self._namespace)

    def _describe(self, error: TargetError, resource: Resource | None) -> str:
        if isinstance(error, BadStatus) and error.status == FORBIDDEN:
            if "cannot impersonate" in error.message:
                return f"Kubernetes forbids the kubeconfig's `as`: {error.message}"
            where = f" in {resource.namespace}" if resource and resource.namespace else ""
            other_way = ", or set `namespaces`" if resource and resource.is_namespaced and not where else ""
            return f"Kubernetes forbids reading {self.kind}{where}; grant list and watch on it{other_way}"
        return str(error) if isinstance(error, NotServed) else f"{self.kind} cannot be read: {error}"


def _pause_asked_by(error: TargetError) -> float:
    return error.seconds if isinstance(error, Throttled) else 0
