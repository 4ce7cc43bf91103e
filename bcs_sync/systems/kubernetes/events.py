"""Events, as a log: each version of each Event is an entry, and no deletion is.

A watch brings them as they happen. A list brings those that it may have missed, as fast as there is room for them.
The ledger knows which entries it has had, so their order and any repeats do not matter.
"""

from contextlib import closing

from bcs_sync.api.errors import NoAnswer, Throttled
from bcs_sync.api.source import LogEntry
from bcs_sync.model.keys import Key
from bcs_sync.net.http import BadStatus
from bcs_sync.systems.kubernetes.client import KubernetesClient
from bcs_sync.systems.kubernetes.content import content_of, key_of
from bcs_sync.systems.kubernetes.discovery import Resource
from bcs_sync.systems.kubernetes.kinds import EVENT
from bcs_sync.systems.kubernetes.lists import Pages, PageSize, current_version
from bcs_sync.systems.kubernetes.masks import Masks
from bcs_sync.systems.kubernetes.narrowing import narrowed
from bcs_sync.systems.kubernetes.settings import KubernetesCluster
from bcs_sync.systems.kubernetes.tasks import AT_ONCE, Task, sleep, wait_until
from bcs_sync.systems.kubernetes.watch import Watch
from bcs_sync.systems.kubernetes.wire import EXPIRED, FORBIDDEN, Json

_EVENTS = Resource("v1", "events")
# Every cluster may hold a page while storage is away.
_PAGE_LIMIT = 250
_RETRY_SECONDS = 5


class EventStream:
    """Those of one namespace, or of all."""

    def __init__(self, client: KubernetesClient, cluster: KubernetesCluster, namespace: str) -> None:
        self.is_wanted = self.needs_list = False
        self.has_tried = False
        self.live: list[LogEntry] = []
        self.listed: list[LogEntry] = []
        self.problems: dict[str, str] = {}  # of the watch, and of the list
        self._client, self._cluster = client, cluster
        self._resource, self._masks = narrowed(_EVENTS, cluster, EVENT, namespace), Masks(cluster.masks, EVENT)
        self._is_listing = False

    @property
    def has_caught_up(self) -> bool:
        return self.is_wanted and not (self.needs_list or self._is_listing or self.listed)

    def watch(self) -> Task[None]:
        while True:
            yield from self._noting_problem("watch", self._watch())

    def list_when_needed(self) -> Task[None]:
        while True:
            yield from wait_until(lambda: self.needs_list and self.is_wanted and "watch" not in self.problems)
            self.needs_list, self._is_listing = False, True
            yield from self._noting_problem("list", self._list())
            self._is_listing = False

    def _watch(self) -> Task[None]:
        version = yield from current_version(self._client, self._resource)
        watch = Watch(self._client, self._resource, version, seconds=self._cluster.watch_seconds())
        (yield from watch.open(1)).close()  # so that `check` finds a missing right, though it wants no entries
        self.problems.pop("watch", None)
        self.has_tried = self.needs_list = True
        yield AT_ONCE
        yield from wait_until(lambda: self.is_wanted)
        yield from watch.follow(self._on_event)

    def _on_event(self, action: str, value: Json) -> Task[None]:
        if action in ("ADDED", "MODIFIED") and (entry := self._entry(value)):
            self.live.append(entry)
        yield from ()

    def _list(self) -> Task[None]:
        with closing(Pages(self._client, self._resource, PageSize(_PAGE_LIMIT))) as pages:
            while (items := (yield from pages.next())) is not None:
                self.listed += filter(None, map(self._entry, items))
                items.clear()
                yield from wait_until(lambda: not self.listed)
        self.problems.pop("list", None)

    def _entry(self, value: Json) -> LogEntry | None:
        if not self._cluster.selects_event(key := key_of(EVENT, value)):
            return None
        name = Key(f"{key}@{value['metadata']['resourceVersion']}")
        value["apiVersion"], value["kind"] = _EVENTS.api_version, EVENT
        return name, content_of(value, self._masks, keeps_managed_fields=self._cluster.managed_fields)[0]

    def _noting_problem(self, doing: str, task: Task[None]) -> Task[None]:
        try:
            yield from task
        except (BadStatus, NoAnswer, Throttled) as error:
            if (status := getattr(error, "status", None)) == 401:
                raise
            if status == FORBIDDEN:
                where = f" in {self._resource.namespace}" if self._resource.namespace else ""
                self.problems[doing] = f"Kubernetes forbids reading Event{where}; grant list and watch on it"
            elif status != EXPIRED:
                self.problems[doing] = f"Events cannot be read: {error}"
            self.has_tried = self.needs_list = True
            yield AT_ONCE
            yield from sleep(1 if status == EXPIRED else max(_RETRY_SECONDS, getattr(error, "seconds", 0)))
