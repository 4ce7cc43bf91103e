"""What the watcher relies on in a source, as tests."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress

from bcs_sync.api import Coverage, Key, Source, SourceLost, kind_of
from bcs_sync.api.answers import fault_in_delivery

_POLL_SECONDS = 0.05
# While a call blocks, the watcher does nothing else for the cluster.
_LONGEST_CALL_SECONDS = 3.0


class SourceContract:
    """Derive a class whose name starts with Test, set `kinds`, and write the first five methods.

    Each test must find the cluster without the objects that an earlier one has put.
    """

    # Those that `open` asks for.
    kinds: Collection[str] = ()
    # How long a change may take to arrive, in seconds.
    patience = 30.0

    def open(self) -> Source:
        """A new instance. All those of one test read the same cluster."""
        raise NotImplementedError("write `open`")

    def open_unreachable(self) -> Source:
        """An instance whose cluster cannot be reached. It may raise SourceLost."""
        raise NotImplementedError("write `open_unreachable`")

    def put(self, name: str, version: int) -> Key:
        """Creates or changes an object in the cluster itself, and gives its key."""
        raise NotImplementedError("write `put`")

    def remove(self, name: str) -> None:
        """Deletes that object in the cluster itself."""
        raise NotImplementedError("write `remove`")

    def version_in(self, content: bytes) -> int:
        """The version that `put` was given, read from what the source delivered."""
        raise NotImplementedError("write `version_in`")

    def test_a_snapshot_delivers_every_object_and_then_a_coverage(self) -> None:
        keys = [self.put(f"web-{number}", number) for number in range(5)]
        with self._following() as reader:
            for number, key in enumerate(keys):
                require(reader.version(key) == number, f"the snapshot ended without the newest {key}")
            kind, coverage = kind_of(keys[0]), reader.coverage
            require(kind not in {**coverage.incomplete, **coverage.absent}, f"{kind} was not read whole: {coverage}")

    def test_a_later_snapshot_names_every_object_again(self) -> None:
        key = self.put("web", 1)
        with self._following() as reader:
            reader.take_snapshot()
            require(reader.version(key) == 1, f"a second snapshot neither delivered {key} nor called it unchanged")

    def test_a_new_instance_delivers_what_changed_while_none_was_open(self) -> None:
        key = self.put("web", 1)
        with self._following() as first:
            known = first.objects
        self.put("web", 2)
        with self._following(known) as reader:
            require(reader.version(key) == 2, f"the snapshot ended without the newest {key}")

    def test_an_unchanged_object_always_has_the_same_bytes(self) -> None:
        key = self.put("web", 1)
        with self._following() as first, self._following() as second:
            require(key in first.objects, f"the snapshot ended without {key}")
            require(first.objects[key] == second.objects.get(key), f"{key} was not changed, but its bytes were")

    def test_a_new_object_arrives(self) -> None:
        self.put("web", 1)
        with self._following() as reader:
            key = self.put("cart", 1)
            reader.wait_until(lambda: reader.version(key) == 1, f"the new {key}")

    def test_the_last_change_that_is_delivered_is_the_newest(self) -> None:
        key = self.put("web", 1)
        with self._following() as reader:
            for version in range(2, 10):
                self.put("web", version)
            reader.wait_until(lambda: reader.version(key) == 9, f"the newest {key}")
            later = self.put("cart", 1)
            reader.wait_until(lambda: later in reader.objects, f"the new {later}")
            require(reader.version(key) == 9, f"an older {key} was delivered after the newest")

    def test_a_deletion_arrives_or_brings_on_a_snapshot(self) -> None:
        doomed, kept = self.put("web", 1), self.put("web-2", 1)
        with self._following() as reader:
            self.remove("web")
            reader.wait_until(lambda: doomed not in reader.objects, f"the deletion of {doomed}")
            require(kept in reader.objects, f"{kept} went along with {doomed}")

    def test_an_object_that_went_unseen_is_left_out_and_not_delivered_as_deleted(self) -> None:
        gone, _ = self.put("web", 1), self.put("cart", 1)
        with self._following() as first:
            known = first.objects
        self.remove("web")
        with self._following(known) as reader:
            require(gone not in reader.deleted, f"{gone} was delivered as deleted, which gets it past the guard")
            require(gone not in reader.objects, f"the snapshot still has {gone}")

    def test_an_unreachable_cluster_does_not_pass_for_an_empty_one(self) -> None:
        key = self.put("web", 1)
        with suppress(SourceLost), closing(self.open_unreachable()) as source:
            reader = _Reader(self, source, {key: b"{}"})
            try:
                reader.take_snapshot()
            finally:
                require(not reader.deleted, f"{key} was delivered as deleted, though the cluster cannot be reached")
            require(
                not reader.coverage.proves_absence(key),
                "the source neither raised SourceLost nor called the kind incomplete, so its records would be deleted",
            )

    def test_a_poll_returns_though_nothing_happens(self) -> None:
        self.put("web", 1)
        with self._following() as reader:
            for _ in range(3):
                reader.poll()

    @contextmanager
    def _following(self, known: dict[Key, bytes] | None = None) -> Iterator["_Reader"]:
        """After its first snapshot."""
        require(self.kinds, "set `kinds`")
        with closing(self.open()) as source:
            reader = _Reader(self, source, known or {})
            reader.take_snapshot()
            yield reader


class _Reader:
    """Drives a source as the watcher does, and keeps what the ledger would if the guard held nothing."""

    def __init__(self, contract: SourceContract, source: Source, known: dict[Key, bytes]) -> None:
        self._contract, self._source = contract, source
        self.objects = dict(known)
        self.deleted: set[Key] = set()
        self.coverage = Coverage()
        self._unseen: set[Key] | None = None  # set while a snapshot runs
        self._wanted_kinds: Collection[str] = ()

    def version(self, key: Key) -> int | None:
        return self._contract.version_in(self.objects[key]) if key in self.objects else None

    def take_snapshot(self) -> None:
        self._begin_snapshot(self._contract.kinds)
        self.wait_until(lambda: self._unseen is None, "the coverage that ends a snapshot")

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + self._contract.patience
        while not condition():
            require(time.monotonic() < deadline, f"{what} did not arrive within {self._contract.patience:g} s")
            self.poll()

    def poll(self) -> None:
        if self._wanted_kinds and self._unseen is None:
            self._begin_snapshot(self._wanted_kinds)
        began = time.monotonic()
        delivery = self._source.poll(_POLL_SECONDS)
        seconds = time.monotonic() - began
        longest = min(_LONGEST_CALL_SECONDS, self._contract.patience)
        require(seconds < longest, f"poll({_POLL_SECONDS}) took {seconds:.1f} s")
        require(not (fault := fault_in_delivery(delivery)), f"poll gave {fault}")
        self._wanted_kinds = delivery.wants_snapshot
        for key, content in delivery.changes:
            if content is None:
                self.deleted.add(key)
                self.objects.pop(key, None)
            else:
                self.objects[key] = content
        if self._unseen is not None:
            self._unseen -= {*(key for key, _ in delivery.changes), *delivery.unchanged}
        if delivery.coverage:
            self.coverage = delivery.coverage
            for key in self._unseen or ():
                if self.coverage.proves_absence(key):
                    del self.objects[key]
            self._unseen = None

    def _begin_snapshot(self, kinds: Collection[str]) -> None:
        self._unseen = {key for key in self.objects if kind_of(key) in kinds}
        self._source.begin_snapshot(frozenset(self._unseen), kinds)


def require(condition: object, otherwise: str) -> None:
    """Unlike `assert`, this also works under `python -O`."""
    if not condition:
        raise AssertionError(otherwise)
