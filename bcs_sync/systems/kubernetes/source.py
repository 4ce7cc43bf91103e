"""Steps the tasks of all kinds on the caller's thread, and gathers their news."""

import threading
import time
from collections.abc import Collection, Iterable, Set
from functools import partial

from bcs_sync.api.errors import SourceLost, TargetError
from bcs_sync.api.source import Delivery, LogDelivery
from bcs_sync.api.specs import Setup
from bcs_sync.model.keys import Key
from bcs_sync.model.objects import Coverage
from bcs_sync.open_files import exhausted_limit
from bcs_sync.systems.kubernetes.client import KubernetesClient
from bcs_sync.systems.kubernetes.discovery import Resource
from bcs_sync.systems.kubernetes.events import EventStream
from bcs_sync.systems.kubernetes.finder import KindFinder
from bcs_sync.systems.kubernetes.follower import Follower
from bcs_sync.systems.kubernetes.identity import UNREADABLE
from bcs_sync.systems.kubernetes.lists import find
from bcs_sync.systems.kubernetes.liveness import keep_in_touch
from bcs_sync.systems.kubernetes.mirror import Outbox
from bcs_sync.systems.kubernetes.owners import Owners
from bcs_sync.systems.kubernetes.settings import KubernetesCluster
from bcs_sync.systems.kubernetes.tasks import AT_ONCE, ON_NEWS, Slot, Task, wait_until
from bcs_sync.systems.kubernetes.wire import Json

# Parents are listed first, so that they also reach a target first.
_STAGES = {"Namespace": 0, "Node": 0, "Pod": 2}
_ENOUGH_BYTES = 1 << 20
# A snapshot waits this long to learn whether Events can be read.
_EVENTS_PATIENCE_SECONDS = 2


class KubernetesSource:
    def __init__(self, setup: Setup[None, KubernetesCluster], *, finds_workloads: bool = True) -> None:
        cluster, self._kinds, self._notify = setup.cluster, frozenset(setup.kinds), setup.notify
        self._has_news = threading.Event()
        self._client = client = KubernetesClient(cluster, self._wake)
        self._outbox, self._finder = Outbox(), KindFinder(client, cluster, self._list_again)
        namespaces = cluster.listed_namespaces() or [""]
        find_owner = partial(_find_owner, client) if finds_workloads else None
        owners = {each: Owners(find_owner, cluster.custom_kinds()) for each in namespaces}
        # The kinds between a pod and its workload are followed for the pods' sake, even where nobody wants them.
        followed = self._kinds | owners[namespaces[0]].kinds if "Pod" in self._kinds else self._kinds
        outboxes = dict.fromkeys(self._kinds, self._outbox)
        self._followers = [
            Follower(client, cluster, kind, namespace=each, owners=owners[each], outbox=outboxes.get(kind))
            for kind in sorted(followed, key=lambda kind: (_stage(kind), kind))
            for each in namespaces
        ]
        self._events = [EventStream(client, cluster, each) for each in namespaces if cluster.events]
        self._upkeep = _started(
            client.login.keep_fresh(),
            keep_in_touch(client),
            self._finder.watch_definitions(),
            self._finder.look(),
            *(task for each in self._events for task in (each.watch(), each.list_when_needed())),
        )
        self._is_pinned = bool(cluster.pinned_identity())
        self._identifying, self._may_list = Slot(), False
        self._events_due_by = ON_NEWS
        self._in_snapshot: list[Follower] | None = None  # None until the first begins
        self._reported: Coverage | None = None
        self._is_turn_of_lists = False

    def begin_snapshot(self, known: Collection[Key], kinds: Collection[str]) -> None:
        is_full = self._kinds <= set(kinds)
        self._in_snapshot = [each for each in self._followers if is_full or each.kind in kinds]
        self._reported = None
        known = known if isinstance(known, Set) else set(known)
        for follower in self._in_snapshot:
            follower.begin_list(known, after=[each for each in self._followers if _is_parent(each, follower)])
        self._may_list = False
        self._identifying.start(self._identify_around(self._in_snapshot))
        self._events_due_by = time.monotonic() + _EVENTS_PATIENCE_SECONDS
        self._wake()

    def poll(self, timeout: float) -> Delivery:
        deadline = time.monotonic() + timeout
        while True:
            self._has_news.clear()
            try:
                is_listing, due = self._step()
            except TargetError as error:
                raise SourceLost(f"Kubernetes cannot be read: {_shortage_of_files() or error}") from None
            if due <= (now := time.monotonic()):
                self._wake()
            else:
                self._client.session.notify_by(due)
            delivery = self._delivery(is_listing)
            if delivery.changes or delivery.unchanged or delivery.coverage or now >= deadline:
                return delivery
            self._has_news.wait(deadline - now)

    def read_log(self, room: int, *, again: bool) -> LogDelivery:
        entries = []
        for stream in self._events:
            listed, stream.listed = stream.listed[:room], stream.listed[room:]
            if again or not stream.is_wanted or (listed and not stream.listed):
                self._wake()
            entries += stream.live + listed
            stream.live, stream.is_wanted, room = [], True, room - len(listed)
            stream.needs_list |= again
        return LogDelivery(entries, all(each.has_caught_up for each in self._events))

    def close(self) -> None:
        self._notify = lambda: None
        for slot in (*self._upkeep, self._identifying):
            slot.stop()
        for follower in self._followers:
            follower.close()
        self._followers = self._in_snapshot = []
        self._client.close()

    def _wake(self) -> None:
        self._has_news.set()
        self._notify()

    def _list_again(self, kinds: Set[str]) -> None:
        for follower in self._followers:
            follower.wants_list |= follower.kind in kinds

    def _identify_around(self, followers: list[Follower]) -> Task[None]:
        """Before the lists, so that no stranger's object is delivered. After them, so that none counts as missing."""
        yield from self._client.identity.confirm()
        self._may_list = True
        yield from wait_until(lambda: not any(each.listing for each in followers))
        yield from self._client.identity.confirm()

    def _step(self) -> tuple[bool, float]:
        """Whether the outbox was filled by lists, and when the next step is due.

        A delivery is of lists or of watches, and nothing is left over to be overtaken. When both have news, they
        take turns.
        """
        followers = self._followers
        due = _step_all([*self._upkeep, self._identifying, *(each.recovering for each in followers if each.recovering)])
        if self._awaits_events():
            due = min(due, self._events_due_by)
        if not self._finder.has_looked:
            return False, due  # a pod's record may depend on kinds that are yet to be found
        for follower in followers:
            if follower.wants_list and follower.kind not in self._kinds:
                follower.begin_list((), after=())  # it has no records to put before the guard
        for of_lists in (self._is_turn_of_lists, not self._is_turn_of_lists):
            due = min(due, self._step_lists() if of_lists else _step_all(each.watching for each in followers))
            if self._outbox.changes or self._outbox.unchanged:
                self._is_turn_of_lists = not of_lists and any(each.listing for each in followers)
                return of_lists, AT_ONCE if of_lists or self._is_turn_of_lists else due
        return False, due

    def _step_lists(self) -> float:
        if not self._may_list:
            return ON_NEWS
        due = ON_NEWS
        for follower in self._followers:
            due = min(due, follower.listing.step())
            if sum(len(content or b"") for _, content in self._outbox.changes) >= _ENOUGH_BYTES:
                break
        return due

    def _delivery(self, is_listing: bool) -> Delivery:
        outbox, wanted, problems = self._outbox, set(), set(self._finder.problems)
        changes, unchanged, outbox.changes, outbox.unchanged = outbox.changes, outbox.unchanged, [], []
        idle_masks: dict[str, set[str]] = {}  # those that match in no namespace
        for follower in self._followers:
            kind, trouble = follower.kind, follower.trouble
            is_delivered = kind in self._kinds
            if follower.wants_list and is_delivered:
                wanted.add(kind)
            if trouble and not trouble.is_expected and (trouble.is_absent or not is_delivered):
                problems.add(trouble.reason)
            if (idle := follower.mask_problems()) is not None:
                idle_masks[kind] = idle_masks.get(kind, set(idle)).intersection(idle)
            if kind == "Pod" and follower.owners.have_changed and not (follower.listing or trouble):
                wanted.add("Pod")
        problems.update(*idle_masks.values(), *(each.problems.values() for each in self._events))
        if self._client.login.problem:
            problems.add(self._client.login.problem)
        identity = self._client.identity.uid
        if self._is_pinned and identity == "":
            problems.add(f"cluster_uid cannot be checked, since {UNREADABLE}; grant get on it, or remove the setting")
        # The coverage says so too, but only once every other kind has been listed.
        unwatched = {each.kind for each in self._followers if each.trouble and not each.trouble.is_expected}
        unwatched |= {each.kind for each in self._followers if each.wants_list and not each.watching}
        coverage = self._new_coverage()
        return Delivery(
            changes, coverage, wanted, sorted(problems), unchanged, is_listing, unwatched=unwatched, identity=identity
        )

    def _awaits_events(self) -> bool:
        return not all(each.has_tried for each in self._events) and time.monotonic() < self._events_due_by

    def _new_coverage(self) -> Coverage | None:
        if self._in_snapshot is None or self._identifying:
            return None
        if not self._finder.has_looked or self._awaits_events():
            return None
        self._in_snapshot = []
        troubles = {each.kind: each.trouble for each in self._followers if each.trouble and each.kind in self._kinds}
        coverage = Coverage(
            incomplete={kind: trouble.reason for kind, trouble in troubles.items() if not trouble.is_absent},
            absent={kind: trouble.reason for kind, trouble in troubles.items() if trouble.is_absent},
        )
        if coverage == self._reported:
            return None
        self._reported = coverage
        return coverage


def _find_owner(client: KubernetesClient, kind: str, namespace: str, name: str) -> Task[Json | None]:
    return find(client, Resource("apps/v1", f"{kind.lower()}s"), namespace, name)


def _started(*tasks: Task[None]) -> list[Slot]:
    slots = [Slot() for _ in tasks]
    for slot, task in zip(slots, tasks, strict=True):
        slot.start(task)
    return slots


def _step_all(slots: Iterable[Slot]) -> float:
    return min([slot.step() for slot in slots], default=ON_NEWS)


def _stage(kind: str) -> int:
    return _STAGES.get(kind, 1)


def _is_parent(one: Follower, other: Follower) -> bool:
    return _stage(one.kind) < _stage(other.kind)


def _shortage_of_files() -> str:
    limit = exhausted_limit()
    advice = "raise it (`ulimit -n`, or systemd's LimitNOFILE) to 256 plus 30 for each cluster"
    return f"this process has reached its limit of {limit} open files; {advice}" if limit else ""
