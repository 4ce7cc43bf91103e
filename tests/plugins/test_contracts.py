"""The in-memory plugins pass the contracts, and each contract fails for a plugin with the fault that it is about."""

import itertools
import json
import time

import pytest

from bcs_sync.api import Cluster, Coverage, Delivery, Setup, SourceLost, TargetError, WriteGate, make_key, split_key
from bcs_sync.testing import MemoryCluster, MemorySource, MemoryStore, MemoryTarget, SourceContract, TargetContract

_counter = itertools.count()


def setup_of(cluster_id="C"):
    return Setup(None, Cluster(id=cluster_id), {"note"})


class TestMemoryTarget(TargetContract):
    plugin = MemoryTarget

    def setup_method(self):
        self.store = MemoryStore()

    def open(self, cluster_id):
        return self.plugin(setup_of(cluster_id), self.store)

    def open_unreachable(self, cluster_id):
        return self.plugin(setup_of(cluster_id), MemoryStore(is_reachable=False))

    def sample(self, cluster_id, name, version):
        return make_key("note", "shop", name), json.dumps({"version": version}).encode()


class TestMemorySource(SourceContract):
    plugin, kinds = MemorySource, {"note"}

    def setup_method(self):
        self.cluster = MemoryCluster()

    def open(self):
        return self.plugin(setup_of(), self.cluster)

    def open_unreachable(self):
        self.cluster.is_reachable = False
        return self.open()

    def put(self, name, version):
        self.cluster.put(key := make_key("note", "shop", name), b"%d" % version)
        return key

    def remove(self, name):
        self.cluster.remove(make_key("note", "shop", name))

    def version_in(self, content):
        return int(content)


# For each broken plugin: the start of the test that must fail, and words of its message.
BROKEN = {}


def fails(test, words):
    def register(plugin):
        BROKEN[plugin] = (f"test_{test}", words)
        return plugin

    return register


@fails("converting_gives", "two different records")
class StampsRecords(MemoryTarget):
    def convert(self, key, content, context):
        return super().convert(key, b"%d" % next(_counter), context)


@fails("converting_gives", "used the outside system")
class AsksWhileConverting(MemoryTarget):
    def convert(self, *arguments):
        self.probe()
        return super().convert(*arguments)


@fails("converting_writes", "after convert alone")
class WritesWhileConverting(MemoryTarget):
    def convert(self, *arguments):
        self.put(record := super().convert(*arguments), probably_exists=False)
        return record


@fails("what_is_written", "different digests")
class AddsAField(MemoryTarget):
    def put(self, record, **hint):
        super().put(record._replace(body=record.body | {"id": 7}), **hint)


@fails("what_is_written", "records gives []")
class ListsFromItsOwnCache(MemoryTarget):
    def __init__(self, setup, store):
        super().__init__(setup, MemoryStore())


@fails("a_changed_object", "different digests")
class NeverOverwrites(MemoryTarget):
    def put(self, record, **hint):
        self._bodies().setdefault(record.address, record.body)


@fails("writing_a_record_twice", "it exists")
class TrustsTheHintToCreate(MemoryTarget):
    def put(self, record, *, probably_exists):
        if not probably_exists and record.address in self._bodies():
            raise TargetError("it exists")
        super().put(record, probably_exists=probably_exists)


@fails("a_record_that_was_thought", "records gives []")
class TrustsTheHintToUpdate(MemoryTarget):
    def put(self, record, *, probably_exists):
        if not probably_exists or record.address in self._bodies():
            super().put(record, probably_exists=probably_exists)


@fails("deleting_removes", "one of two was deleted")
class DeletesByPrefix(MemoryTarget):
    def delete(self, address):
        for each in [each for each in self._bodies() if each.startswith(address)]:
            super().delete(each)


@fails("deleting_an_absent", "KeyError")
class MissesTheAbsent(MemoryTarget):
    def delete(self, address):
        del self._bodies()[address]


@fails("another_clusters_records", "another cluster wrote")
class MixesClusters(MemoryTarget):
    def __init__(self, setup, store):
        super().__init__(setup_of(), store)


@fails("another_clusters_record_of", "one of the same name")
class DeletesInEveryCluster(MemoryTarget):
    def delete(self, address):
        for bodies in self._store.bodies.values():
            bodies.pop(address, None)


@fails("nothing_is_sent", "the gate forbade")
class IgnoresTheGate(MemoryTarget):
    def apply(self, writes, gate):
        return super().apply(writes, WriteGate(1))


@fails("an_odd_name", "odd names were written")
class CutsNames(MemoryTarget):
    def put(self, record, **hint):
        kind, namespace, name = split_key(record.address)
        super().put(record._replace(address=make_key(kind, namespace, name[:255])), **hint)


@fails("a_listed_body", "write `comparable`")
class ListsOtherBodies(MemoryTarget):
    def records(self):
        return (each._replace(body=[each.body]) for each in super().records())


@fails("reading_one", "does not give the record")
class ReadsNothing(MemoryTarget):
    def read(self, address):
        return None


@fails("write_times", "different addresses or times")
class ListsNoTimes(ReadsNothing):
    def write_times(self, kind, **part):
        return []


@fails("a_probe", "probe raised no TargetError")
class NeverProbes(MemoryTarget):
    def probe(self):
        pass


class HidesOutages(MemoryTarget):
    def _bodies(self):
        return self._store.bodies.setdefault(self._cluster_id, {})


fails("an_unreachable_target_raises", "records raised no TargetError")(type("ListsNothing", (HidesOutages,), {}))
fails("an_unreachable_target_reports", "has no error")(type("LosesWrites", (HidesOutages,), {}))


class Tampering(MemorySource):
    def poll(self, timeout):
        return self.tamper(super().poll(timeout))


@fails("a_snapshot_delivers", "ended without")
class ListsOnePage(Tampering):
    def tamper(self, delivery):
        return delivery._replace(changes=delivery.changes[:3])


@fails("a_snapshot_delivers", "coverage that ends a snapshot did not arrive")
class NeverEnds(Tampering):
    def tamper(self, delivery):
        return delivery._replace(coverage=None)


@fails("a_snapshot_delivers", "a str in place of bytes")
class DeliversText(Tampering):
    def tamper(self, delivery):
        return delivery._replace(changes=[(key, content.decode()) for key, content in delivery.changes])


@fails("a_later_snapshot", "neither delivered")
class SkipsTheKnown(MemorySource):
    def begin_snapshot(self, known, kinds):
        super().begin_snapshot(known, () if known else kinds)


@fails("a_new_instance", "without the newest")
class CallsTheKnownUnchanged(MemorySource):
    def begin_snapshot(self, known, kinds):
        self._news.put(Delivery([], unchanged=known))
        super().begin_snapshot(known, () if known else kinds)


@fails("an_unchanged_object", "its bytes were")
class StampsObjects(Tampering):
    def tamper(self, delivery):
        return delivery._replace(changes=[(key, b"%d" % next(_counter)) for key, _ in delivery.changes])


@fails("a_new_object", "did not arrive")
class OnlyLists(Tampering):
    def tamper(self, delivery):
        return delivery if delivery.coverage else Delivery([])


@fails("the_last_change", "an older")
class Reorders(Tampering):
    def tamper(self, delivery):
        late = [(make_key("note", "shop", "web"), b"2")] if "cart" in str(delivery.changes) else []
        return delivery._replace(changes=[*late, *delivery.changes])


@fails("a_deletion_arrives", "did not arrive")
class MissesDeletions(Tampering):
    def tamper(self, delivery):
        return delivery._replace(changes=[each for each in delivery.changes if each[1]])


@fails("an_object_that_went_unseen", "past the guard")
class InfersDeletions(MemorySource):
    def begin_snapshot(self, known, kinds):
        self._news.put(Delivery([(key, None) for key in known if key not in self._cluster._objects]))
        super().begin_snapshot(known, kinds)


@fails("an_unreachable_cluster", "would be deleted")
class TakesAnOutageForEmptiness(MemorySource):
    def poll(self, timeout):
        try:
            return super().poll(timeout)
        except SourceLost:
            return Delivery([], Coverage())


@fails("a_poll_returns", "took")
class Oversleeps(Tampering):
    def tamper(self, delivery):
        time.sleep(0 if delivery.changes else 0.6)
        return delivery


def contract_for(plugin):
    return TestMemoryTarget if issubclass(plugin, MemoryTarget) else TestMemorySource


def method_for(plugin):
    [name] = [name for name in dir(contract_for(plugin)) if name.startswith(f"{BROKEN[plugin][0]}_")]
    return name


@pytest.mark.parametrize("plugin", BROKEN, ids=lambda plugin: plugin.__name__)
def test_a_broken_plugin_fails_its_contract(plugin):
    contract = contract_for(plugin)()
    contract.plugin, contract.patience = plugin, 0.5
    contract.setup_method()
    with pytest.raises(AssertionError) as failure:
        getattr(contract, method_for(plugin))()
    assert BROKEN[plugin][1] in str(failure.value)


def test_every_contract_has_a_plugin_that_fails_it():
    contracts = {name for each in (SourceContract, TargetContract) for name in vars(each) if name.startswith("test_")}
    assert contracts == set(map(method_for, BROKEN))
