"""The stand-in for CMDB's kube API answers as real servers did."""

import json

import pytest

from bcs_sync.net.server import Request
from tests.support import golden
from tests.support.kube_cmdb.server import RELEASES, KubeCmdb
from tests.support.kube_cmdb.synchronizer import CASES, RECORDED_ID, WRITES, fill, restore
from tests.support.targets import CMDB_HEADERS

# As the recordings' first exchanges show them. Host 3 never shows.
HOSTS = {
    1: {"addresses": "192.0.2.10"},
    2: {"addresses": "192.0.2.11"},
    4: {"addresses": "192.0.2.30,192.0.2.31"},
    5: {"addresses": "2001:db8::40"},
    6: {"addresses": "192.0.2.41,2001:db8::41"},
    7: {"addresses": "192.0.2.50"},
    8: {"addresses": "192.0.2.50", "cloud_id": 2},
    9: {"addresses": "192.0.2.60", "biz_id": 4},
}


def timeless(answer):
    return golden.without(answer, "create_time", "last_time")


@pytest.mark.parametrize("release", RELEASES)
def test_it_replays_every_exchange_with_its_ids_and_messages(release):
    cmdb, exchanges = KubeCmdb(release), golden.load(f"cmdb/kube-transcript-{release}")
    for host_id, host in HOSTS.items():
        cmdb.add_host(**host, host_id=host_id)
    assert len(exchanges) == 138
    for exchange in exchanges:
        headers = {name.lower(): value for name, value in exchange.get("headers", CMDB_HEADERS).items()}
        body = exchange["body"] if isinstance(exchange["body"], str) else json.dumps(exchange["body"])
        content, status, _ = cmdb(Request(exchange["method"], exchange["path"], headers, body.encode()))
        answer = content.decode() if isinstance(exchange["response"], str) else json.loads(content)
        assert (status, timeless(answer)) == (exchange["status"], timeless(exchange["response"])), exchange["name"]


def replayed(server, exchange):
    headers = CMDB_HEADERS | ({"x-bkapi-authorization": "{}"} if "JWT" in exchange.get("note", "") else {})
    content, status, _ = server(
        Request(exchange["method"], exchange["path"], headers, json.dumps(exchange["body"]).encode())
    )
    return status, json.loads(content)


@pytest.mark.parametrize("exchange", golden.load("cmdb/searches")["exchanges"], ids=lambda each: each["note"])
def test_it_replays_the_searches_and_their_refusals(cmdb, exchange):
    restore(cmdb)
    server = cmdb.application
    server.businesses = {3, 5}
    for host_id, address in ((5, "192.0.2.5"), (7, "192.0.2.7"), (9, "192.0.2.77")):
        cmdb.add_host(address, host_id=host_id)
    # The records that the refused deletions name, with a pod below them.
    links = {"bk_biz_id": 3, "bk_cluster_id": 1, "bk_namespace_id": 23, "bk_node_id": 8, "name": "in-use"}
    for table, record_id in (("node", 8), ("namespace", 23), ("workload/statefulSet", 4)):
        server.restore(table, links | {"id": record_id})
    server.restore("pod", links | {"id": 99, "ref": {"kind": "statefulSet", "id": 4}})
    assert replayed(server, exchange) == (exchange["status"], exchange["answer"])


@pytest.mark.parametrize("exchange", WRITES, ids=lambda each: f"{each['method']} {each['path']}")
def test_it_takes_the_synchronizers_requests(cmdb, exchange):
    server, path = cmdb.application, exchange["path"]
    if path != "/api/v3/create/kube/cluster":
        restore(cmdb)
        guest = {"bk_biz_id": 99, "bk_cluster_id": 1, "cluster_uid": RECORDED_ID}
        server.restore("namespace", guest | {"id": 9, "name": "guest"})
        server.restore("namespace", guest | {"id": 1, "bk_biz_id": 3, "name": "nobiz"})
        for record_id, biz_id in ((1, 99), (8, 3)):
            workload = {"id": record_id, "bk_biz_id": biz_id, "bk_namespace_id": 9, "name": f"web-{record_id}"}
            server.restore("workload/deployment", guest | workload)
    if "/createmany/" in path and not path.endswith("/pod"):
        exchange = json.loads(json.dumps(exchange).replace('"name": "', '"name": "second-'))
    status, answer = replayed(server, exchange)
    assert (status, golden.without(answer, "ids")) == (exchange["status"], golden.without(exchange["answer"], "ids"))


def without_links(record):
    links = ("id", "bk_cluster_id", "bk_namespace_id", "bk_node_id", "bk_pod_id", "has_pod")
    return golden.without(timeless(record), *links)


# The synchronizer had updated these after it made them, and only its events record a pod that is not Running.
LATER = ("live/db", "live/lobby", "live/waiting")
FIRST_RECORDS = {
    place: case
    for case in CASES
    if (place := f"{case['record'].get('namespace', case['table'])}/{case['record']['name']}") not in LATER
}


@pytest.mark.parametrize("case", FIRST_RECORDS.values(), ids=FIRST_RECORDS)
def test_filling_it_for_the_recorded_objects_gives_the_recorded_records(cmdb, case):
    objects = json.loads(json.dumps(restore(cmdb)))
    hosts, cmdb.application = cmdb.application.hosts, KubeCmdb()
    cmdb.application.hosts = hosts
    named = {each["metadata"]["name"]: each["metadata"] for each in objects}
    del named["bare-rich"]["labels"]["role"]  # it came after the record
    named["shop"]["labels"], named["live"]["labels"] = ({"io.tencent.paas.updater": each} for each in ("dave", "erin"))
    fill(cmdb, objects, uid=RECORDED_ID, businesses={"red-game": 5}, by_events="event path" in case["note"])
    record = cmdb.records(case["table"], case["record"].get("namespace"))[case["record"]["name"]]
    assert without_links(record) == without_links(case["record"])
    if case["table"] == "pod":
        containers = [
            each for each in cmdb.application.tables["container"].values() if each["bk_pod_id"] == record["id"]
        ]
        assert without_links(containers) == without_links(case["containers"])
