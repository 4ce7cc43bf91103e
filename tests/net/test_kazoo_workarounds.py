"""kazoo with our buffered sockets, on a real ZooKeeper."""

import secrets

import pytest

from bcs_sync.net.kazoo_workarounds import stop_client
from bcs_sync.net.zookeeper import Ensemble
from tests.support.waiting import eventually


@pytest.fixture
def client(zookeeper):
    client = Ensemble(zookeeper.address, None, None).start_client(lambda _: None)
    eventually(lambda: client.connected)
    yield client
    stop_client(client)


def test_nodes_larger_than_the_buffers_are_written_and_read_whole(client):
    nodes = {f"/large-{secrets.token_hex(4)}": secrets.token_bytes(900_000) for _ in range(8)}
    for creation in [client.create_async(path, value, ephemeral=True) for path, value in nodes.items()]:
        creation.get(timeout=30)
    assert {path: client.get(path)[0] for path in nodes} == nodes


def test_replies_that_arrive_together_each_reach_their_caller(client):
    paths = [f"/small-{secrets.token_hex(8)}" for _ in range(200)]
    for path in paths:
        client.create_async(path, path.encode(), ephemeral=True)
    reads = [client.get_async(path) for path in paths]
    assert [read.get(timeout=30)[0].decode() for read in reads] == paths
