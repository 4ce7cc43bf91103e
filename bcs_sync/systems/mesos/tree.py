"""The Mesos scheduler's tree in ZooKeeper, followed by watches alone.

    <root>/<kind>/<namespace>/<name>
    <root>/application/<namespace>/<application>/<taskgroup>

It runs on the caller's thread. A watch only prompts a new read, and replies are handled in the
server's order, so the last change delivered for a key is always the newest. Reads wait in two
lanes, so that a snapshot never delays a live change.
"""

from collections.abc import Callable, Collection, Iterator
from enum import IntEnum, auto
from itertools import islice
from typing import Any

from bcs_sync.model.findings import Finding
from bcs_sync.model.keys import Key, make_key
from bcs_sync.model.objects import Change, Coverage, unreadable, within_limit
from bcs_sync.net.zookeeper import Ensemble
from bcs_sync.systems.mesos.connection import Ask, Denial, Event, Read, TreeConnection

_FORBIDDEN = unreadable(Finding("object-forbidden"))
# In each lane. A server slows all its clients down once it has a thousand requests to answer.
_READS_IN_FLIGHT = 400

# Given the steps from the root to a node, and the names of its children: those that are to be followed.
Choice = Callable[[list[str], list[str]], list[str]]


class _Lane(IntEnum):
    LIVE = auto()
    SNAPSHOT = auto()


class SchedulerTree:
    def __init__(
        self, ensemble: Ensemble, root: str, kinds: Collection[str], choose: Choice = lambda _, names: names
    ) -> None:
        self._choose = choose
        self._connection = TreeConnection(ensemble)
        self._root = root
        self._kinds = kinds
        self._branches = {self._branch_of(kind) for kind in kinds}
        # Ordered sets: a read that is wanted twice waits once.
        self._wanted: dict[_Lane, dict[Read, None]] = {lane: {} for lane in _Lane}
        self._in_flight = dict.fromkeys(_Lane, 0)
        # A node is followed only while its parent's entry names it.
        self._children: dict[str, set[str]] = {}
        self._absent: set[str] = set()
        self._unlistable: set[str] = set()
        self._changes: list[Change] = []
        self._reported: Coverage | None = None
        self._unread: set[str] = set()  # written since we last read them
        # As the last poll learnt it: objects that were written, and then deleted before they could be read.
        self.gone_unread: list[Key] = []

    def begin_snapshot(self) -> None:
        self._reported = None
        # The server may be a follower that lags; sync() makes it catch up first.
        self._want(_Lane.SNAPSHOT, Ask.SYNC, self._root)

    def poll(self, timeout: float) -> tuple[list[Change], Coverage | None]:
        self._send()
        self.gone_unread = []
        for what, path, lane, value in self._connection.receive(timeout):
            if isinstance(what, Event):
                self._handle_event(what, path)
            else:
                self._in_flight[lane] -= 1
                self._handle_reply(what, path, lane, value)
        self._send()
        changes, self._changes = self._changes, []
        return changes, self._new_coverage()

    @property
    def has_caught_up(self) -> bool:
        return not (self._wanted[_Lane.LIVE] or self._in_flight[_Lane.LIVE])

    def close(self) -> None:
        self._connection.close()

    def _branch_of(self, kind: str) -> str:
        return f"{self._root}/{'application' if kind == 'taskgroup' else kind}"

    def _steps(self, path: str) -> list[str]:
        return path[len(self._root) + 1 :].split("/")

    def _key(self, path: str) -> Key | None:
        match self._steps(path):
            case [kind, namespace, name] if kind in self._kinds:
                return make_key(kind, namespace, name)
            case [_, namespace, _, name]:
                return make_key("taskgroup", namespace, name)
        return None

    def _is_parent(self, path: str) -> bool:
        steps = self._steps(path)
        return len(steps) < (4 if steps[0] == "application" and "taskgroup" in self._kinds else 3)

    def _is_followed(self, path: str) -> bool:
        parent, _, name = path.rpartition("/")
        return name in self._children.get(parent, ()) or path in self._branches

    def _want(self, lane: _Lane, ask: Ask, path: str) -> None:
        self._wanted[lane][ask, path] = None

    def _want_node(self, lane: _Lane, path: str) -> None:
        if self._key(path):
            self._want(lane, Ask.DATA, path)
        if self._is_parent(path):
            self._want(lane, Ask.CHILDREN, path)

    def _send(self) -> None:
        if not self._connection.is_ready:
            return
        for lane, wanted in self._wanted.items():
            if reads := list(islice(wanted, _READS_IN_FLIGHT - self._in_flight[lane])):
                for read in reads:
                    del wanted[read]
                self._in_flight[lane] += len(reads)
                self._connection.ask(reads, lane)

    def _handle_event(self, event: Event, path: str) -> None:
        if path == self._root or event is Event.CREATED:
            self._want(_Lane.LIVE, Ask.EXISTS, path)
        elif event is Event.WRITTEN:
            self._want(_Lane.LIVE, Ask.DATA, path)
            if self._is_followed(path):
                self._unread.add(path)
            elif key := self._key(path):  # a listing that lacks it came first
                self.gone_unread.append(key)
        elif event is Event.DELETED:
            self._want_node(_Lane.LIVE, path)  # it may be back already, and its parent's listing then looks the same
        else:
            self._want(_Lane.LIVE, Ask.CHILDREN, path)

    def _handle_reply(self, ask: Ask, path: str, lane: _Lane, value: Any) -> None:
        if ask is Ask.SYNC:
            self._want(lane, Ask.EXISTS, self._root)
            for branch in self._branches:
                self._want(lane, Ask.CHILDREN, branch)
        elif ask is Ask.EXISTS:
            self._handle_existence(path, exists=value is not Denial.NO_NODE)
        elif not self._is_followed(path):
            return
        elif value is Denial.NO_NODE:
            self._drop(path)
            if path in self._branches:
                # Only exists() can watch for a node that is not there yet.
                self._want(lane, Ask.EXISTS, path)
        elif ask is Ask.CHILDREN:
            self._handle_listing(lane, path, value)
        elif key := self._key(path):
            self._unread.discard(path)
            self._changes.append((key, _FORBIDDEN if value is Denial.FORBIDDEN else within_limit(value)))

    def _handle_existence(self, path: str, *, exists: bool) -> None:
        if not exists:
            self._absent.add(path)
        elif path == self._root:
            self._absent.discard(path)
        else:
            # In this lane, the kind does not count as present until all of it has been read.
            self._want(_Lane.SNAPSHOT, Ask.CHILDREN, path)

    def _handle_listing(self, lane: _Lane, path: str, listed: list[str] | Denial) -> None:
        self._absent.discard(path)
        if isinstance(listed, Denial):
            self._unlistable.add(path)
            return
        self._unlistable.discard(path)
        before, now = self._children.get(path, set()), set(self._choose(self._steps(path), listed))
        for name in before - now:
            self._drop(f"{path}/{name}")
        self._children[path] = now
        for name in now if lane is _Lane.SNAPSHOT else now - before:
            self._want_node(lane, f"{path}/{name}")

    def _drop(self, path: str) -> None:
        for name in list(self._children.get(path, ())):
            self._drop(f"{path}/{name}")
        self._children.pop(path, None)
        self._unlistable.discard(path)
        parent, _, name = path.rpartition("/")
        self._children.get(parent, set()).discard(name)
        if key := self._key(path):
            if path in self._unread:
                self._unread.remove(path)
                self.gone_unread.append(key)
            if twin := next(self._twins_of(path), None):
                self._want_node(_Lane.LIVE, twin)
            else:
                self._changes.append((key, None))

    def _twins_of(self, path: str) -> Iterator[str]:
        """A taskgroup's key leaves out its application, so another one may hold the same key."""
        if len(self._steps(path)) == 4:
            namespace, _, name = path.rsplit("/", 2)
            for application in self._children.get(namespace, ()):
                if name in self._children.get(f"{namespace}/{application}", ()):
                    yield f"{namespace}/{application}/{name}"

    def _new_coverage(self) -> Coverage | None:
        if self._wanted[_Lane.SNAPSHOT] or self._in_flight[_Lane.SNAPSHOT]:
            return None
        coverage = self._coverage()
        if coverage == self._reported:
            return None
        self._reported = coverage
        return coverage

    def _coverage(self) -> Coverage:
        incomplete, absent = {}, {}
        for kind in self._kinds:
            branch = self._branch_of(kind)
            if branch in self._absent:
                absent[kind] = Finding("path-absent", path=self._root if self._root in self._absent else branch)
            forbidden = [
                path
                for path in self._unlistable
                if f"{path}/".startswith(f"{branch}/") and (kind == "taskgroup" or len(self._steps(path)) < 3)
            ]
            if forbidden:
                incomplete[kind] = Finding("path-forbidden", path=min(forbidden))
        return Coverage(incomplete, absent, rootless=self._root in self._absent)
