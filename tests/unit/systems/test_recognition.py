"""What a target's records say of the cluster that answers."""

import json

import pytest

from bcs_sync.fleet.targets import open_target
from bcs_sync.model.keys import kind_of
from bcs_sync.model.objects import Coverage
from bcs_sync.settings.whole import Settings
from tests.support import kubernetes as k8s
from tests.support.kube_target import NODE, SHOP, key_of, target_for, write_all
from tests.support.routes import route_of
from tests.support.targets import FakeKubeCmdb, target_of

ID = "BCS-K8S-40001"
WHOLE = Coverage()


def thing(kind, name, uid):
    return k8s.resource("v1", kind, "" if kind in ("Namespace", "Node") else "shop", name, uid=uid)


def objects_of(values):
    return lambda kind: [(key_of(each), json.dumps(each).encode()) for each in values if each["kind"] == kind]


def verdict_of_storage(storage, stored, current, coverage=WHOLE, **cluster):
    for each in stored:
        storage.put(ID, each["kind"], key_of(each).partition("/")[2], each)
    settings = Settings(clusters=[{"id": ID, "source": "kubernetes"} | cluster], storage={"urls": [storage.url]})
    return open_target(route_of(settings, "storage")).recognizes(objects_of(current), coverage)


def services(*uids):
    return [thing("Service", f"web-{uid}", uid) for uid in uids]


def test_an_empty_storage_tells_nothing(storage):
    assert verdict_of_storage(storage, [], services("a")) is None


def test_the_default_namespace_outweighs_a_record_that_a_stranger_has_left(storage):
    stored, current = ([thing("Namespace", "default", uid), *services("a")] for uid in ("ours", "theirs"))
    assert verdict_of_storage(storage, stored, current) is False


def test_one_object_with_its_stored_uid_outweighs_those_that_were_made_again(storage):
    stored, current = ([thing("Node", "node-a", uid), thing("Pod", "web-0", "same")] for uid in ("old", "new"))
    assert verdict_of_storage(storage, stored, current) is True


def test_a_name_with_another_uid_shows_another_cluster(storage):
    assert verdict_of_storage(storage, [thing("Node", "node-a", "ours")], [thing("Node", "node-a", "theirs")]) is False


def test_several_records_without_an_object_show_another_cluster(storage):
    assert verdict_of_storage(storage, services("a", "b", "c"), services("d")) is False


def test_a_single_leftover_tells_nothing(storage):
    assert verdict_of_storage(storage, services("a"), services("d")) is None


def test_pods_that_were_all_replaced_tell_nothing(storage):
    stored, current = ([thing("Pod", f"web-{n}", f"{age}-{n}") for n in range(5)] for age in ("old", "new"))
    assert verdict_of_storage(storage, stored, current) is None


def test_records_of_a_kind_that_could_not_be_read_tell_nothing(storage):
    assert verdict_of_storage(storage, services("a", "b", "c"), [], Coverage(passed_over={"Service": "no"})) is None


def test_records_outside_the_selection_tell_nothing(storage):
    assert verdict_of_storage(storage, services("a", "b", "c"), [], namespaces=["other"]) is None


@pytest.mark.parametrize(("number", "verdict"), [(10001, True), (10002, False)])
@pytest.mark.parametrize("name", ["storage", "cmdb"])
def test_a_mesos_cluster_is_known_by_the_number_in_its_taskgroups_names(storage, cmdb, name, number, verdict):
    storage.put("C", "taskgroup", "shop/0.web.shop.10001.17", {})
    cmdb.add("C", "shop/0.web.shop.10001.17")
    target = target_of(name, **({"urls": [storage.url]} if name == "storage" else {"url": cmdb.url, "api": "pods"}))
    current = [(f"taskgroup/shop/3.api.shop.{number}.18", b"{}")]
    assert target.recognizes(lambda kind: [each for each in current if kind_of(each[0]) == kind], WHOLE) is verdict


class TestTheKubeApi:
    PODS = [k8s.pod("shop", f"web-{number}", "node-a") for number in range(3)]
    MOVED = k8s.node("node-a", "192.0.2.99")

    @pytest.fixture(scope="class")
    @classmethod
    def target(cls):
        cmdb = FakeKubeCmdb()
        cmdb.add_host("192.0.2.10")
        target = target_for(cmdb)
        assert write_all(target, NODE, SHOP, *cls.PODS) == {}
        yield target
        cmdb.stop()

    def test_a_node_at_its_address_is_enough(self, target):
        assert target.recognizes(objects_of([NODE]), WHOLE) is True

    def test_a_node_that_has_moved_is_known_by_its_pods(self, target):
        assert target.recognizes(objects_of([self.MOVED, *self.PODS]), WHOLE) is True

    def test_other_addresses_and_other_pods_show_another_cluster(self, target):
        assert target.recognizes(objects_of([self.MOVED, k8s.pod("shop", "api", "node-a")]), WHOLE) is False
