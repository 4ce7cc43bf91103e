"""Reads in batches, on a real ZooKeeper."""

import secrets
from contextlib import closing

import pytest

from bcs_sync.demo.scheduler import SchedulerStandIn
from bcs_sync.net.zookeeper import Ensemble
from bcs_sync.systems.mesos.connection import Ask, Denial, Event, TreeConnection
from tests.support.waiting import eventually


@pytest.fixture
def writer(zookeeper):
    with closing(SchedulerStandIn(zookeeper.address)) as scheduler:
        yield scheduler.client


@pytest.fixture
def connection(zookeeper):
    with closing(TreeConnection(Ensemble(zookeeper.address, None, None))) as connection:
        eventually(lambda: not connection.receive(0.1) and connection.is_ready)
        yield connection


def received(connection, count):
    news = []
    eventually(lambda: news.extend(connection.receive(0.1)) or len(news) >= count)
    return news


def test_large_small_and_missing_nodes_of_one_batch_come_whole_and_in_order(writer, connection):
    nodes = {f"/节点-{secrets.token_hex(4)}": secrets.token_bytes(size) for size in [900_000, 0, 7, 70_000] * 3}
    for path, value in nodes.items():
        writer.create(path, value, ephemeral=True)
    expected = [(Ask.DATA, path, "tag", value) for path, value in {"/missing": Denial.NO_NODE, **nodes}.items()]
    connection.ask([each[:2] for each in expected], "tag")
    assert received(connection, len(expected)) == expected


def test_a_watch_fires_between_the_reads_before_and_after_its_write(writer, connection):
    path = writer.create(f"/{secrets.token_hex(4)}", b"old", ephemeral=True)
    connection.ask([(Ask.DATA, path)], 1)
    assert received(connection, 1) == [(Ask.DATA, path, 1, b"old")]
    writer.set(path, b"new")
    connection.ask([(Ask.DATA, path)], 2)
    assert received(connection, 2) == [(Event.WRITTEN, path, None, None), (Ask.DATA, path, 2, b"new")]
