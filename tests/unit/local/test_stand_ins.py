"""The stand-ins answer as the real servers did."""

import json
import re
import sqlite3
from contextlib import closing
from http.client import HTTPConnection

import pytest

from bcs_sync.demo.cmdb import node
from bcs_sync.errors import SyncError
from bcs_sync.local.store.routes import Store
from bcs_sync.net.server import Request
from benchmarks.instant_storage import InstantStorage
from tests.support import golden

RECORD = "/bcsstorage/v1/mesos/dynamic/namespace_resources/clusters/C/namespaces/shop/secret/web"


def send(url, exchange, headers=None):
    connection = HTTPConnection(url.removeprefix("http://"), timeout=10)
    body = exchange.get("raw_body", None if exchange.get("body") is None else json.dumps(exchange["body"]))
    connection.request(exchange["method"], exchange["path"], body and body.encode(), headers or {})
    return connection.getresponse()


def replay(url, exchange, headers=None):
    with closing(send(url, exchange, headers)) as response:
        text = response.read().decode()
    assert response.status == exchange["status"], exchange["about"]
    return text if isinstance(exchange["response"], str) else json.loads(text)


def by_form(value):
    """Ids and times differ on every run, but must be there and look right."""
    if isinstance(value, list):
        return [by_form(item) for item in value]
    if not isinstance(value, dict):
        return (value, type(value))
    forms = {"_id": r"[0-9a-f]{24}"} | dict.fromkeys(("createTime", "updateTime"), r"[\d-]{10}T[\d:]{8}(\.\d{1,3})?Z")
    return {key: bool(re.fullmatch(forms[key], item)) if key in forms else by_form(item) for key, item in value.items()}


def test_the_store_replays_the_storage_transcript(storage):
    for exchange in golden.load("storage/transcript")["exchanges"]:
        assert by_form(replay(storage.url, exchange)) == by_form(exchange["response"]), exchange["about"]


def test_the_store_replays_the_events_transcript(storage):
    """But for the crash of the real handler, which we never bring on."""
    for exchange in (each for each in golden.load("today/events-transcript") if each["status"]):
        raw = {"raw_body": exchange["body"]} if isinstance(exchange["body"], str) else {}
        answer = replay(storage.url, exchange | raw | {"about": exchange["name"]})
        assert by_form(golden.without(answer, "")) == by_form(golden.without(exchange["response"], "")), exchange[
            "name"
        ]


def test_the_store_and_the_benchmarks_storage_replay_a_list_of_chosen_fields(storage):
    """The recording's other exchange is a list over clusters, which nothing here asks for."""
    exchange = golden.load("storage/cheap-lists")["exchanges"][0]
    folder = "/bcsstorage/v1/k8s/dynamic/namespace_resources/clusters/BCS-K8S-40010/namespaces/bulk/Pod"
    records = [*exchange["answer"]["data"], {"resourceName": "big-2", "data": {"metadata": {}}}]
    with InstantStorage() as instant:
        for url in (storage.url, instant.url):
            for each in records:
                data = {"metadata": each["data"]["metadata"] | {"name": each["resourceName"]}, "spec": {}}
                send(url, {"method": "PUT", "path": f"{folder}/{each['resourceName']}", "body": {"data": data}}).close()
            with closing(send(url, exchange)) as response:
                assert by_form(json.load(response)["data"]) == by_form(exchange["answer"]["data"])


def read_event(response):
    text = b""
    while True:
        text += response.read1()
        if text.count(b"{") == text.count(b"}"):
            return json.loads(text)


def test_the_store_replays_the_watch_streams(storage):
    def in_any_order(events):
        return by_form(sorted(events, key=lambda event: (event["type"], (event["value"] or {}).get("resourceName"))))

    for stream in golden.load("storage/watch-stream")["streams"]:
        for write in stream["writes_before"]:
            replay(storage.url, write)
        with closing(send(storage.url, stream)) as response:
            for write in stream["writes"]:
                assert replay(storage.url, write) == write["response"]
                events = [read_event(response) for _ in write["events"]]
                assert in_any_order(events) == in_any_order(write["events"]), write["about"]
            if stream["ended_by_server"]:
                assert response.read().decode() == ("" if stream["writes"] else stream["raw_stream"])


def test_the_cmdb_stand_in_replays_the_pod_transcript(cmdb):
    usual = {"BK_User": "admin", "HTTP_BLUEKING_SUPPLIER_ID": "0", "HTTP_BLUEKING_LANGUAGE": "en"}
    ignored = ("create_time", "last_time", "bk_error_msg", "message")
    for exchange in golden.load("cmdb/pods-transcript"):
        if "added a level" in exchange["about"]:
            business = cmdb.application.businesses[3]
            business["child"] = [node("region", 3, "region", *business["child"])]
        answer = replay(cmdb.url, exchange, exchange.get("headers", usual))
        assert golden.without(answer, *ignored) == golden.without(exchange["response"], *ignored), exchange["about"]


def test_the_store_cuts_a_list_silently_like_the_real_one(storage):
    for number in range(3001):
        storage.put("C", "secret", f"shop/{number}", {})
    listed = storage.application(Request("GET", RECORD.removesuffix("/web"), {}, b""))
    assert len(json.loads(listed.body)["data"]) == 3000


def test_the_store_keeps_its_records_across_a_restart(tmp_path):
    with closing(Store(tmp_path / "store")) as store:
        store(Request("PUT", RECORD, {}, b'{"data": {"a": 1}}'))
    with closing(Store(tmp_path / "store")) as store:
        assert json.loads(store(Request("GET", RECORD, {}, b"")).body)["data"]["data"] == {"a": 1}


def test_a_store_of_a_later_format_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store")) as database:
        database.execute("PRAGMA user_version = 2")
        with pytest.raises(SyncError, match="has format 2"):
            Store(tmp_path / "store")
        assert database.execute("PRAGMA user_version").fetchone() == (2,)
