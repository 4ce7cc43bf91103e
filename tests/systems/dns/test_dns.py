"""From ZooKeeper through a real etcd to the answers of a real CoreDNS."""

import pytest

from bcs_sync.local.servers import free_port
from tests.support import golden
from tests.support.certificates import Certificates
from tests.support.dns import CoreDns, endpoint
from tests.support.servers import Etcd
from tests.support.waiting import becomes, eventually

ROOT = "/bluekingdns/com/bcs/10002/svc"


@pytest.fixture
def etcd(tmp_path, fleet):
    """Behind mutual TLS, and after an endpoint that is down."""
    certificates = Certificates(tmp_path / "tls")
    server = Etcd(tmp_path / "etcd", certificates).start()
    table = {"etcd": [f"https://127.0.0.1:{free_port()}", server.secure_url], "tls": certificates.table}
    fleet.settings |= {"storage": None, "cmdb": None, "dns": table}
    yield server
    server.stop()


@pytest.fixture
def ask(tmp_path, etcd):
    server = CoreDns(tmp_path / "coredns", etcd).start()
    yield server.answers
    server.stop()


@pytest.fixture
def mesos(fleet):
    fleet.add_cluster()
    return fleet.add_cluster()


def vip(name, *addresses, kind="ClusterIP"):
    return {"metadata": {"namespace": "shop", "name": name}, "spec": {"type": kind, "clusterIP": addresses}}


def test_every_golden_answer_and_the_short_names(fleet, mesos, etcd, ask):
    cases = golden.load("dns")
    mesos.save_all({path.removeprefix("/blueking/"): value for case in cases for path, value in case["znodes"].items()})
    fleet.start_roles()
    fleet.settle()
    for expected in (answer for case in cases for answer in case["answers"]):
        assert ask(expected["name"], expected["type"]) == expected["values"], expected
    assert ask("web.shop") == ask("web.shop.svc") == ["10.1.0.1", "10.1.0.2"]
    assert ask("web-0.web.shop.svc") == ["10.1.0.1"]
    assert ask("_mysql._tcp.db.shop", "SRV") == ["3306 db.shop.svc.10002.bcs.com."]
    assert ask("shop.svc.10002.bcs.com") == []

    keys = etcd.keys()
    fleet.redis.flush()
    fleet.settle()
    assert etcd.keys() == keys
    fleet.run("diff")
    assert "dns: in sync" in fleet.run("explain", "endpoint/shop/db").stdout

    key = next(each for each in keys if each.startswith(f"{ROOT}/shop/web/"))
    etcd.call("deleterange", key=key.encode())
    fleet.run("reconcile")
    [note] = fleet.found("rewritten-lately", target="dns")
    assert note.values["rewrites"].code == "other-rewrote"
    assert not fleet.found("objects-skipped")


def test_differences_are_written_and_leftovers_removed(fleet, mesos, etcd, ask):
    many = [f"10.0.{number // 200}.{number % 200}" for number in range(300)]
    leftovers = [f"{ROOT}/shop/web/beb665d1", f"{ROOT}/shop/gone/1", f"{ROOT}/shop/web2"]
    others = ["/bluekingdns/com/bcs/100020/svc/shop/web/1", "/bluekingdns/com/bcs/10002/hand-made"]
    for key in leftovers + others:
        etcd.call("put", key=key.encode(), value=b'{"host":"10.9.9.9"}')
    mesos.save_all(
        {
            "endpoint/shop/web": endpoint("shop", "web", many),
            "endpoint/shop/web2": endpoint("shop", "web2", ["10.2.0.1"]),
        }
    )
    mesos.save("service/shop/web2", vip("web2", kind=""))
    fleet.settings["metrics"] = {"listen": fleet.metrics_port}
    fleet.start("metrics")
    fleet.start_roles()
    fleet.settle()
    assert ask("web.shop") == sorted(many)
    assert etcd.keys().keys() & {*leftovers, *others} == set(others)

    before = etcd.keys()
    mesos.save("endpoint/shop/web", endpoint("shop", "web", [*many[:-1], "10.1.0.1"]))
    eventually(lambda: "10.1.0.1" in ask("web.shop"))
    assert len(before.items() ^ etcd.keys().items()) == 4
    eventually(lambda: f'bcs_sync_dns_keys_total{{cluster="{mesos.id}",operation="put"}} 604' in fleet.metrics().text)

    mesos.save("service/shop/web", vip("web", "10.9.0.1"))
    becomes(lambda: ask("web.shop"), ["10.9.0.1"])
    mesos.save("service/shop/web", vip("web", "10.9.0.1", kind=""))
    becomes(lambda: len(ask("web.shop")), 300)
    mesos.delete("endpoint/shop/web")
    becomes(lambda: ask("web.shop"), [])
    mesos.save("service/shop/web", vip("web", "web2.shop.svc.10002.bcs.com", kind="Integration"))
    becomes(lambda: ask("web.shop.svc.10002.bcs.com"), ["10.2.0.1"])
    mesos.delete("service/shop/web")
    becomes(lambda: ask("web.shop"), [])
    assert ask("web2.shop") == ["10.2.0.1"]


def test_bad_names_are_reported_and_a_missing_or_unreadable_service_keeps_its_answer(fleet, mesos, etcd, ask):
    endpoints = {"Web": "10.0.0.1", "web": "10.0.0.2", "any": "10.0.0.3", "a.b": "10.0.0.4", "db": "10.0.0.5"}
    mesos.save_all({f"endpoint/shop/{name}": endpoint("shop", name, [address]) for name, address in endpoints.items()})
    mesos.save("endpoint/shop/odd", endpoint("shop", "odd", ["10.0.0.6"], pod="a b"))
    mesos.save("service/shop/db", vip("db", "10.9.0.1"))
    watcher = fleet.start_roles()
    fleet.settle()
    for words in (
        "Web is not synced: it names the same record as endpoint/shop/web",
        "'any', which DNS",
        "'a.b', which DNS",
        "pod 'a b'",
    ):
        eventually(lambda words=words: words in fleet.problems())
    assert (ask("web.shop"), ask("odd.shop")) == (["10.0.0.2"], ["10.0.0.6"])

    mesos.save("service/shop/db", b"{")
    mesos.save("endpoint/shop/db", endpoint("shop", "db", ["10.0.0.7"]))
    fleet.settle()
    assert ask("db.shop") == ["10.9.0.1"]
    watcher.terminate()
    watcher.wait(30)
    mesos.delete("service")
    fleet.start("watch")
    fleet.settle()
    mesos.reconcile()
    assert fleet.found("deletions-held", kind="dns", count=1)
    assert ask("db.shop") == ["10.9.0.1"]
    mesos.reconcile("--allow-deletes")
    becomes(lambda: ask("db.shop"), ["10.0.0.7"])


def test_a_name_catches_up_once_its_service_is_readable_and_a_vip_takes_no_other_name(fleet, mesos, etcd, ask):
    mesos.save_all(
        {"service/shop/web": vip("web", kind=""), "endpoint/shop/web": endpoint("shop", "web", ["10.0.0.1"])}
    )
    fleet.start_roles()
    fleet.settle()
    mesos.save("service/shop/web", b"{")
    mesos.save("endpoint/shop/web", endpoint("shop", "web", ["10.0.0.2"]))
    fleet.settle()
    mesos.save("service/shop/web", vip("web", kind=""))
    becomes(lambda: ask("web.shop"), ["10.0.0.2"])

    mesos.save("service/shop/WEB", vip("WEB", "10.9.0.1"))
    eventually(lambda: "WEB is not synced: it names the same record as endpoint/shop/web" in fleet.problems())
    assert ask("web.shop") == ["10.0.0.2"]
