"""The stand-in for CMDB's kube API answers as real servers did."""

import json

import pytest

from bcs_sync.net.server import Request
from tests.support import golden
from tests.support.kube_cmdb.server import RELEASES, KubeCmdb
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
