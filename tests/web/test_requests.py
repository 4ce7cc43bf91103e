"""Logins and passwords of any characters, and requests past a limit. One fleet has such a secret everywhere."""

import json
import socket
from base64 import b64encode
from contextlib import closing
from unicodedata import normalize

import pytest
from kazoo.security import make_digest_acl

from bcs_sync.local.store.routes import Store, behind_token
from bcs_sync.net.server import Request, Response, Server
from tests.support.waiting import eventually
from tests.support.web import fetch

# With a wide space, and with wide forms of characters that delimit the parts of a URL.
SECRET = "密码é🔑\u3000\uff03\uff20\uff1a\uff0f."
OPERATOR, VIEWER = f"运维:{SECRET}", "zoë:crème"
NESTING = "the limit is 32 levels"


def basic(login, encoding="utf-8"):
    return {"Authorization": f"Basic {b64encode(login.encode(encoding)).decode()}"}


@pytest.fixture(scope="module")
def fleet(module_fleet, postgresql):
    fleet = module_fleet
    assert fleet.redis.ask(f'ACL SETUSER 同步 on ">{SECRET}" ~* &* +@all\r\n'.encode()) == b"+OK\r\n"
    postgresql.execute(f"CREATE ROLE 同步 LOGIN PASSWORD '{SECRET}'")
    postgresql.execute("CREATE DATABASE 历史 OWNER 同步")
    fleet.settings |= {"redis": f"redis://同步:{SECRET}@{fleet.redis.address}/0", "shards": 1}
    fleet.settings["history"] = {"url": f"postgresql://同步:{SECRET}@127.0.0.1:{postgresql.port}/历史"}
    fleet.settings["flower"] |= {"basic_auth": OPERATOR, "read_only_auth": VIEWER}
    fleet.settings["cmdb"]["user"] = "管理员"
    mesos = fleet.add_cluster(zookeeper_auth=f"同步:{SECRET}")
    mesos.client.add_auth("digest", f"同步:{SECRET}")
    mesos.client.default_acl = [make_digest_acl("同步", SECRET, all=True)]
    mesos.launch("shop", "web", 1)
    fleet.start("up")
    eventually(lambda: fleet.flower("/healthcheck").ok)
    return fleet


def post(fleet, path, login=OPERATOR, **arguments):
    return fleet.flower(path, method="POST", headers=basic(login), **arguments)


def test_every_server_takes_its_login(fleet):
    fleet.settle()
    [write] = fleet.cmdb.writes(fleet.clusters[0].id)
    assert write.headers["bk_user"].encode("latin-1").decode() == "管理员"
    assert fleet.flower("/api/queues/length", headers=basic(OPERATOR)).json()["active_queues"]


@pytest.mark.parametrize(
    "headers", [basic(OPERATOR), basic(normalize("NFD", OPERATOR)), basic(VIEWER), basic(VIEWER, "latin-1")]
)
def test_a_right_login_is_let_in(fleet, headers):
    assert fleet.flower("/sync/state", headers=headers).status_code == 200


@pytest.mark.parametrize("path", ["/sync", "/tasks", "/api/workers"])
@pytest.mark.parametrize(
    "header",
    [
        *basic("运维:错").values(),
        *basic(OPERATOR, "utf-16").values(),
        "Basic",
        "Basic a",
        "Basic é",
        "Basic /w==",
        "x y z",
    ],
)
def test_any_other_header_is_asked_for_a_login(fleet, path, header):
    answer = fleet.flower(path, headers={"Authorization": header})
    assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, 'Basic realm="flower", charset="UTF-8"')


def test_the_viewer_can_only_look(fleet):
    assert post(fleet, "/sync/api/pause", VIEWER, json={}).status_code == 403


def test_the_database_keeps_the_actors_name(fleet):
    assert post(fleet, "/api/task/apply/bcs.retry", json={"kwargs": {"reason": "演练"}}).json()["state"] == "SUCCESS"
    eventually(lambda: fleet.redis.ask(b"EXISTS bcs:audit:outbox\r\n") == b":0\r\n")
    [entry] = fleet.flower("/sync/api/audit?action=retry&target=cmdb", headers=basic(VIEWER)).json()["entries"]
    assert (entry["actor"], entry["reason"]) == ("运维", "演练")


@pytest.mark.parametrize("path", ["/sync/api/pause", "/api/task/async-apply/bcs.pause", "/tasks/datatable"])
@pytest.mark.parametrize(
    ("body", "status", "limit"),
    [
        pytest.param(lambda: json.dumps({"reason": "x" * 20_000_000}), 413, "1 MiB", id="huge"),
        pytest.param(lambda: iter([b" " * 600_000] * 3), 413, "1 MiB", id="huge, in chunks"),
        pytest.param(lambda: json.dumps({"kwargs": {"reason": "x" * 5000}}), 400, "the limit is 4,096", id="reason"),
        pytest.param(lambda: json.dumps({"cluster": "*" * 300}), 400, "the limit is 256", id="pattern"),
        pytest.param(lambda: {"search[value]": "x" * 5000}, 400, "the limit is 4,096", id="form"),
        pytest.param(lambda: "[" * 5000, 400, NESTING, id="open lists"),
        pytest.param(lambda: "[" * 33 + "]" * 33, 400, NESTING, id="lists"),
    ],
)
def test_a_body_past_a_limit_is_refused_with_the_limit(fleet, path, body, status, limit):
    answer = post(fleet, path, data=body())
    assert answer.status_code == status
    assert limit in answer.json()["error"]


@pytest.mark.parametrize(
    ("length", "status", "limit"), [(60_000, 400, "q: it has 60,000 characters"), (200_000, 431, "64 KiB")]
)
def test_a_search_past_a_limit_is_refused_with_the_limit(fleet, length, status, limit):
    answer = fleet.flower(f"/sync/api/search?q={'x' * length}", headers=basic(VIEWER))
    assert answer.status_code == status
    assert limit in answer.json()["error"]


def test_a_search_at_the_limit_is_answered_from_the_history(fleet):
    eventually(
        lambda: fleet.flower(f"/sync/api/search?q={'%25' * 4096}", headers=basic(VIEWER)).json()["warnings"] == []
    )


@pytest.mark.parametrize(
    ("arguments", "variables", "limit"),
    [
        (("pause", "--reason", "x" * 5000), {}, "--reason: it has 5,000 characters, and the limit is 4,096"),
        (("history", "--image=" + "x" * 60_000), {}, "--image: it has 60,000 characters, and the limit is 4,096"),
        (("status", "--cluster", "a," * 20_000), {}, "--cluster: it has 40,000 characters, and the limit is 32,768"),
        (("pause",), {"SUDO_USER": "x" * 5000}, "SUDO_USER: it has 5,000 characters, and the limit is 1,024"),
    ],
    ids=["reason", "filter", "clusters", "actor"],
)
def test_a_command_past_a_limit_is_refused_with_the_limit(fleet, arguments, variables, limit):
    assert fleet.run(*arguments, expect=2, **variables).stderr == f"bcs-sync: {limit}\n"


def test_a_task_from_any_client_is_refused_a_long_reason(fleet):
    task = fleet.run(
        "-A", "workers", "call", "bcs.pause", "--kwargs", json.dumps({"reason": "x" * 5000}), program="celery"
    )
    path = f"/api/task/result/{task.stdout.strip()}"
    eventually(lambda: "the limit is 4,096" in fleet.flower(path, headers=basic(VIEWER)).text)


class TestTheServerOfMetricsAndTheEmbeddedStore:
    @pytest.fixture(scope="class")
    @classmethod
    def port(cls):
        with Server(lambda _: Response(b"ok")) as server:
            yield server.server_port

    @pytest.mark.parametrize(
        ("path", "size", "status", "limit"),
        [("/", 20_000_000, 413, "16 MiB"), ("/" * 99_000, 0, 414, "64 KiB")],
        ids=["body", "URL"],
    )
    def test_it_names_the_limit(self, port, path, size, status, limit):
        answer = fetch(port, path, "PUT", data=b" " * size)
        assert answer.status_code == status
        assert limit in answer.text

    @pytest.mark.parametrize(("length", "status"), [("-1", 411), ("many", 411), ("9" * 30, 413)])
    def test_it_does_not_wait_for_a_body_of_a_wrong_length(self, port, length, status):
        with socket.create_connection(("127.0.0.1", port), timeout=20) as connection:
            connection.sendall(f"PUT / HTTP/1.1\r\nContent-Length: {length}\r\n\r\n".encode())
            assert connection.recv(12) == f"HTTP/1.1 {status}".encode()


@pytest.mark.parametrize("route", ["events", "k8s/dynamic/cluster_resources/clusters/C/Node/a"])
@pytest.mark.parametrize("depth", [300, 5000])
def test_the_embedded_store_names_its_limit_on_nesting(route, depth):
    body = '{"clusterId": "C", "eventTime": 1, "data": {"metadata": {}, "a": ' + "[" * depth + "]" * depth + "}}"
    with closing(Store()) as store:
        request = Request("PUT", f"/bcsstorage/v1/{route}", {"authorization": "Bearer t"}, body.encode())
        assert b"nested at most 100 levels" in behind_token(store, "t")(request).body


@pytest.mark.parametrize(
    "options", [{"expires": []}, {"expires": 1e300}, {"countdown": "nan"}, {"eta": 5}, {"queue": {}}, {"kwargs": []}]
)
def test_flowers_task_api_names_a_wrong_option(fleet, options):
    answer = post(fleet, "/api/task/async-apply/bcs.retry", json=options)
    assert answer.status_code == 400
    assert answer.text.startswith(*options)
