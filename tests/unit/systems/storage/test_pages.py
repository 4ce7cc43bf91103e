"""Storage limits a page only by its count of records, however large they are."""

import pytest

from bcs_sync.fleet.targets import open_target
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.storage import client
from tests.support.routes import route_of

CLUSTER = "BCS-MESOS-10001"


@pytest.mark.parametrize(("page_bytes", "limit"), [(1 << 20, 2000), (30_000, 20), (100, 4)])
def test_a_page_of_too_many_bytes_is_asked_for_in_parts(storage, monkeypatch, page_bytes, limit):
    monkeypatch.setattr(client, "_MAX_PAGE_BYTES", page_bytes)
    names = [f"shop/{number:02}" for number in range(50)]
    for name in names:
        storage.put(CLUSTER, "secret", name, {"text": "x" * 1000})
    settings = Settings(clusters=[{"id": CLUSTER, "zookeeper": "127.0.0.1"}], storage={"urls": [storage.url]})
    listed = open_target(route_of(settings, "storage")).records()
    assert sorted(record.address for record in listed) == [f"secret/{name}" for name in names]
    assert f"limit={limit}&" in [each.path for each in storage.requests if "/secret?" in each.path][-1]
