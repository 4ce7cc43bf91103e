"""etcd with logins, and with a full database."""

from base64 import b64encode

import pytest

from bcs_sync.api.errors import TargetError
from bcs_sync.fleet.targets import open_target
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.dns.etcd import EtcdClient
from bcs_sync.systems.dns.settings import Dns
from tests.support.routes import route_of
from tests.support.web import fetch

PASSWORD = "zq7:a;/中 b"


def ask(etcd, path, token=None, **body):
    answer = fetch(etcd.port, f"/v3/{path}", "POST", json=body, headers={"Authorization": token})
    assert answer.ok, answer.text
    return answer.json()


def require_logins(etcd, right="READWRITE"):
    """Returns root's token."""
    keys = {"key": b64encode(b"/bluekingdns/").decode(), "range_end": b64encode(b"/bluekingdns0").decode()}
    for name in ("root", "sync"):
        ask(etcd, "auth/user/add", name=name, password=PASSWORD)
        ask(etcd, "auth/role/add", name=name)
        ask(etcd, "auth/user/grant", user=name, role=name)
    ask(etcd, "auth/role/grant", name="sync", perm={"permType": right, **keys})
    ask(etcd, "auth/enable")
    return ask(etcd, "auth/authenticate", name="root", password=PASSWORD)["token"]


def check(etcd, *, dry_run=False, **login):
    cluster = {"id": "BCS-MESOS-1", "zookeeper": "127.0.0.1:1", "dry_run": dry_run}
    settings = Settings(clusters=[cluster], dns={"etcd": etcd.url, **login})
    return open_target(route_of(settings, "dns")).check()


def test_writes_go_on_as_logins_are_switched_on_and_a_token_ends(etcd):
    client = EtcdClient(Dns(etcd=[etcd.url, "http://127.0.0.1:1"], user="sync", password=PASSWORD))
    client.change({"/bluekingdns/a": b"1"}, [])
    root = require_logins(etcd)
    client.change({"/bluekingdns/b": b"2"}, [])
    ask(etcd, "auth/user/changepw", root, name="sync", password=PASSWORD)
    client.change({"/bluekingdns/c": b"3"}, [])
    assert [value for _, value in client.below("/bluekingdns")] == [b"1", b"2", b"3"]


def test_each_fault_of_a_login_is_named(etcd):
    require_logins(etcd, "READ")
    with pytest.raises(TargetError, match=r"user name is empty; give dns\.user and dns\.password"):
        check(etcd)
    with pytest.raises(TargetError, match="invalid user ID or password"):
        check(etcd, user="sync", password="wrong")
    with pytest.raises(TargetError, match="permission denied"):
        check(etcd, user="sync", password=PASSWORD)
    assert "it answers" in check(etcd, user="sync", password=PASSWORD, dry_run=True)


def test_check_writes_nothing_and_names_a_full_database(etcd):
    before = etcd.call("range", key=b"/")["header"]
    check(etcd)
    assert etcd.call("range", key=b"/")["header"]["revision"] == before["revision"]
    ask(etcd, "maintenance/alarm", action="ACTIVATE", alarm="NOSPACE", memberID=before["member_id"])
    with pytest.raises(TargetError, match="database space exceeded; compact"):
        check(etcd)


@pytest.mark.parametrize(("tls", "scheme"), [(None, "http"), ({}, "https")])
def test_endpoints_are_taken_as_etcdctl_takes_them(tls, scheme):
    assert Dns(etcd="a:2379, [::1]:2379", tls=tls).etcd == [f"{scheme}://a:2379", f"{scheme}://[::1]:2379"]
