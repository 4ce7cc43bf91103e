"""`explain` and `check` read a part of a Mesos cluster. Kubernetes's side is in its own tests of the selection."""

import json

import pytest

from bcs_sync.api import Excerpt, make_key
from bcs_sync.demo import samples
from bcs_sync.fleet.sources import read_once
from bcs_sync.fleet.targets import open_target
from bcs_sync.settings.whole import Settings
from tests.support.routes import reader_spec, route_of


@pytest.fixture(scope="module")
def shop(module_fleet):
    mesos = module_fleet.add_cluster()
    mesos.web = mesos.launch("shop", "web", 3)
    mesos.launch("shop", "db", 120)
    mesos.launch("lab", "web", 1)
    return mesos


def read(mesos, kinds, excerpt):
    return read_once(reader_spec(Settings(clusters=[mesos.settings])), kinds, excerpt=excerpt).objects


def test_one_taskgroup_is_read_alone(shop):
    assert list(read(shop, ["taskgroup"], Excerpt("shop", shop.web[1]))) == [f"taskgroup/shop/{shop.web[1]}"]


def test_one_application_is_read_alone(shop):
    assert list(read(shop, ["application"], Excerpt("shop", "web"))) == ["application/shop/web"]


def test_a_taskgroup_is_found_although_its_name_does_not_tell_its_application(shop):
    shop.save_taskgroup(samples.taskgroup("lab", "web", 7) | {"ID": "odd"})
    assert list(read(shop, ["taskgroup"], Excerpt("lab", "odd"))) == ["taskgroup/lab/odd"]


def test_one_export_service_has_all_its_backends(shop):
    shop.save("service/shop/web", samples.exported_service("shop", "web"))
    key = "exportservice/shop/web"
    alone, whole = (read(shop, ["exportservice"], each)[key] for each in (Excerpt("shop", "web"), Excerpt()))
    assert len(json.loads(alone)["ports"][0]["backends"]) == 3
    assert alone == whole


def test_a_sample_has_a_hundred_of_a_kind(shop):
    assert len(read(shop, ["taskgroup"], Excerpt(is_sample=True))) == 100


def test_the_pod_api_is_asked_for_one_name(shop):
    cmdb = shop.fleet.cmdb
    for place in ("shop/a", "lab/a", "shop/b"):
        cmdb.add(shop.id, place, bk_pod_uuid=place)
    target = open_target(route_of(Settings(clusters=[shop.settings], cmdb=shop.fleet.settings["cmdb"]), "cmdb"))
    assert target.read(make_key("taskgroup", "lab", "a")).body["bk_pod_uuid"] == "lab/a"
    assert "bk_pod_name" in str(cmdb.requests[-1].body)
