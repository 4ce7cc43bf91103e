"""What the workers rely on in a target, as tests."""

import time
from collections.abc import Callable, Iterable, Sequence

import orjson

from bcs_sync.api import (
    Key,
    ListsWriteTimes,
    Outcomes,
    ReadsContext,
    ReadsContextForObjects,
    ReadsOneRecord,
    Record,
    ShowsBodies,
    Target,
    TargetError,
    Unconvertible,
    Write,
    WriteGate,
    kind_of,
)
from bcs_sync.api.answers import fault_in_applied, fault_in_record
from bcs_sync.testing.source_contract import require

_ODD_NAMES = ("..", "../up", "a/b", "a%2Fb", "a b?c=d#e", "*", "名字", "x" * 300)
# A gate closes after a second, and what it did not let through is offered again.
_ROUNDS = 50
# A clock that is coarser would hide an edit that follows a write.
_TICK_SECONDS = 0.01


class TargetContract:
    """Derive a class whose name starts with Test, and write the first three methods.

    Each test must find the outside system without records of the two clusters.
    """

    cluster_id = "BCS-TEST-90001"
    other_cluster_id = "BCS-TEST-90002"

    def open(self, cluster_id: str) -> Target:
        """A new instance. All those of one test reach the same outside system."""
        raise NotImplementedError("write `open`")

    def open_unreachable(self, cluster_id: str) -> Target:
        """An instance whose outside system cannot be reached."""
        raise NotImplementedError("write `open_unreachable`")

    def sample(self, cluster_id: str, name: str, version: int) -> tuple[Key, bytes]:
        """An object as a source delivers it. Its name decides the record's address, and its version the body."""
        raise NotImplementedError("write `sample`")

    def parents(self, cluster_id: str) -> Sequence[tuple[Key, bytes]]:
        """Objects whose records must exist before a sample's can, in order."""
        return ()

    def test_converting_gives_the_same_record_anywhere_and_needs_no_network(self) -> None:
        ours = self._ours()
        sample, context = self.sample(self.cluster_id, "web", 1), ours.context()
        first = ours.target.convert(*sample, context)
        for target in (ours.target, self.open_unreachable(self.cluster_id)):
            try:
                again = target.convert(*sample, context)
            except TargetError as error:
                raise AssertionError(f"convert used the outside system: {error}") from None
            require(again == first, "convert gave two different records for one object")

    def test_converting_writes_nothing(self) -> None:
        ours = self._ours()
        ours.record("web")
        ours.require_listed([], "after convert alone")

    def test_what_is_written_is_listed_with_the_same_digest_by_any_instance(self) -> None:
        ours = self._ours()
        records = [ours.record(f"web-{number}") for number in range(6)]
        ours.put(records, probably_exists=False)
        ours.target = self.open(self.cluster_id)
        ours.require_listed(records, "after they were written")

    def test_a_changed_object_overwrites_its_record(self) -> None:
        ours = self._ours()
        old, new = ours.record("web", 1), ours.record("web", 2)
        require(old.digest != new.digest, "two versions of an object have one digest, so no change would be written")
        ours.put([old], probably_exists=False)
        ours.put([new], probably_exists=True)
        ours.require_listed([new], "after an update")

    def test_writing_a_record_twice_is_like_writing_it_once(self) -> None:
        ours = self._ours()
        record = ours.record("web")
        for _ in range(2):
            ours.put([record], probably_exists=False)
        ours.require_listed([record], "after it was written twice")

    def test_a_record_that_was_thought_to_exist_is_created(self) -> None:
        ours = self._ours()
        ours.put([record := ours.record("web")], probably_exists=True)
        ours.require_listed([record], "after a write with probably_exists=True")

    def test_deleting_removes_that_record_and_not_one_whose_name_starts_alike(self) -> None:
        ours = self._ours()
        doomed, kept = ours.record("web"), ours.record("web-2")
        ours.put([doomed, kept], probably_exists=False)
        ours.delete(doomed.address)
        ours.require_listed([kept], "after one of two was deleted")

    def test_deleting_an_absent_record_succeeds(self) -> None:
        ours = self._ours()
        ours.delete(ours.record("web").address)
        ours.require_listed([], "after an absent record was deleted")

    def test_another_clusters_records_are_not_listed(self) -> None:
        ours, theirs = self._ours(), _Cluster(self, self.other_cluster_id)
        theirs.put([theirs.record("web")], probably_exists=False)
        ours.require_listed([], "after another cluster wrote")

    def test_another_clusters_record_of_the_same_name_is_neither_overwritten_nor_deleted(self) -> None:
        ours, theirs = self._ours(), _Cluster(self, self.other_cluster_id)
        theirs.put([kept := theirs.record("web", 1)], probably_exists=False)
        ours.put([record := ours.record("web", 2)], probably_exists=True)
        ours.delete(record.address)
        theirs.require_listed([kept], "after another cluster wrote and deleted one of the same name")

    def test_nothing_is_sent_through_a_closed_gate(self) -> None:
        ours = self._ours()
        kept, new = ours.record("web"), ours.record("cart")
        ours.put([kept], probably_exists=False)
        outcomes = _apply(ours.target, [Write(kept.address, None), Write(new.address, new)], may_send=lambda: False)
        ours.require_listed([kept], "after writes that the gate forbade")
        require(all(outcomes.values()), "a write that was not sent is reported as done")

    def test_an_odd_name_is_refused_or_kept_as_it_is(self) -> None:
        ours = self._ours()
        ours.put([plain := ours.record("web")], probably_exists=False)
        written = {}
        for name in _ODD_NAMES:
            try:
                record = ours.record(name)
            except Unconvertible:
                continue
            if not _apply(ours.target, [Write(record.address, record, probably_exists=False)]).get(record.address):
                written[record.address] = record
        ours.require_listed([plain, *written.values()], "after objects with odd names were written")
        for address in written:
            ours.delete(address)
        ours.require_listed([plain], "after objects with odd names were deleted")

    def test_a_listed_body_compares_equal_to_the_converted_one(self) -> None:
        ours = self._ours()
        ours.put([record := ours.record("web")], probably_exists=False)
        bodies = [record.body, ours.listing()[record.address].body]
        if isinstance(ours.target, ShowsBodies):
            bodies = [ours.target.comparable(body) for body in bodies]
        require(bodies[0] == bodies[1], "`diff` would show differences that are none; write `comparable`")
        try:
            orjson.dumps(bodies[0])
        except orjson.JSONEncodeError:
            raise AssertionError("`diff` cannot show a body that is not JSON; write `comparable`") from None

    def test_reading_one_record_agrees_with_the_listing(self) -> None:
        ours = self._ours()
        ours.put([record := ours.record("web")], probably_exists=False)
        read = ours.target.read if isinstance(ours.target, ReadsOneRecord) else ours.listing().get
        found = read(record.address)
        require(found and found.digest == record.digest, "read does not give the record that was written")
        require(read(ours.record("cart").address) is None, "read gives a record that does not exist")

    def test_write_times_agree_with_the_listing_and_change_with_every_write(self) -> None:
        ours = self._ours()
        ours.put(records := [ours.record(f"web-{number}") for number in range(3)], probably_exists=False)
        address, target = records[0].address, ours.target
        kind, listed = kind_of(address), ours.listing()
        ours.require_listed(records, "after they were written")
        if isinstance(target, ListsWriteTimes):
            times = list(target.write_times(kind))
            wanted = {key: each.written_at for key, each in listed.items() if kind_of(key) == kind}
            require(dict(times) == wanted, "write_times and records give different addresses or times")
            require(list(target.write_times(kind, offset=1, limit=1)) == times[1:2], "write_times gives another part")
            time.sleep(_TICK_SECONDS)
            ours.put(records[:1], probably_exists=True)
            require(dict(target.write_times(kind))[address] != wanted[address], "a write did not change its time")

    def test_a_probe_tells_a_working_target_from_an_unreachable_one(self) -> None:
        self.open(self.cluster_id).probe()
        _require_target_error(self.open_unreachable(self.cluster_id).probe, "probe")

    def test_an_unreachable_target_raises_instead_of_listing_nothing(self) -> None:
        target = self.open_unreachable(self.cluster_id)
        _require_target_error(lambda: list(target.records()), "records")

    def test_an_unreachable_target_reports_no_write_as_done(self) -> None:
        record, target = self._ours().record("web"), self.open_unreachable(self.cluster_id)
        for write in (Write(record.address, record), Write(record.address, None)):
            what = "write" if write.record else "deletion"
            require(_apply(target, [write]).get(write.address), f"a {what} that cannot have arrived has no error")

    def _ours(self) -> "_Cluster":
        return _Cluster(self, self.cluster_id)


class _Cluster:
    """Drives one cluster's target as the workers do."""

    def __init__(self, contract: TargetContract, cluster_id: str) -> None:
        self._contract, self._id = contract, cluster_id
        self.target = contract.open(cluster_id)
        # Addresses that may be listed besides the samples'.
        self._parents: set[Key] = set()
        for key, content in contract.parents(cluster_id):
            self.put([parent := self._convert(key, content)], probably_exists=False)
            self._parents.add(parent.address)

    def context(self) -> bytes:
        if isinstance(self.target, ReadsContextForObjects):
            return self.target.read_context_for(lambda _: ())
        return self.target.read_context() if isinstance(self.target, ReadsContext) else b""

    def record(self, name: str, version: int = 1) -> Record:
        return self._convert(*self._contract.sample(self._id, name, version))

    def put(self, records: Iterable[Record], *, probably_exists: bool) -> None:
        self._finish([Write(each.address, each, probably_exists) for each in records])

    def delete(self, address: Key) -> None:
        self._finish([Write(address, None)])

    def listing(self) -> dict[Key, Record]:
        records = list(self.target.records())
        for fault in map(fault_in_record, records):
            require(not fault, f"records gave {fault}")
        return {each.address: each for each in records}

    def require_listed(self, records: Iterable[Record], when: str) -> None:
        listed = {address: each.digest for address, each in self.listing().items() if address not in self._parents}
        wanted = {each.address: each.digest for each in records}
        require(listed.keys() == wanted.keys(), f"{when}, records gives {sorted(listed)}, not {sorted(wanted)}")
        differing = [address for address in wanted if listed[address] != wanted[address]]
        require(not differing, f"{when}, records and convert give different digests for {differing}")

    def _convert(self, key: Key, content: bytes) -> Record:
        record = self.target.convert(key, content, self.context())
        require(not (fault := fault_in_record(record)), f"convert gave {fault}")
        self._parents.update(record.needs)
        return record

    def _finish(self, writes: list[Write]) -> None:
        for _ in range(_ROUNDS):
            outcomes = _apply(self.target, writes)
            for address, error in outcomes.items():
                require(error is None, f"the write to {address} failed: {error}")
            if not (writes := [each for each in writes if each.address not in outcomes]):
                return
        raise AssertionError(f"apply never gives an outcome for {writes[0].address}")


def _apply(target: Target, writes: Sequence[Write], may_send: Callable[[], bool] = lambda: True) -> Outcomes:
    try:
        applied = target.apply(writes, WriteGate(target.limits.concurrency, may_send))
    except TargetError as error:
        return dict.fromkeys((write.address for write in writes), error)
    require(not (fault := fault_in_applied(applied)), f"apply gave {fault}")
    return applied.outcomes


def _require_target_error(call: Callable[[], object], method: str) -> None:
    try:
        call()
    except TargetError:
        return
    except Exception as error:
        raise AssertionError(f"{method} raised {error!r}; only a TargetError's text is shown to operators") from error
    raise AssertionError(f"{method} raised no TargetError, though the target cannot be reached")
