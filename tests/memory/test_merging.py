"""Two copies of a cluster's memory, either of which may have lost writes."""

import pytest

from bcs_sync.database.memory import ClusterMemory
from bcs_sync.errors import SyncError

BEFORE = ClusterMemory(
    written_to={"storage": ["Pod", "Widget"], "cmdb.kube": ["Pod"]},
    businesses=[3],
    tenant="old",
    found_kinds={"Widget": "example.com/v1"},
    listed={"cluster_manager": {"biz_id": 3}},
    changed_at=10,
    paused={"storage": 5},
    read_at=20,
)


def merged(one, other):
    assert one.merged(other) == other.merged(one)
    return one.merged(other)


def test_one_that_began_anew_gets_all_that_was_known_before():
    memory = merged(BEFORE, ClusterMemory(written_to={"storage": ["Pod"]}, businesses=[4], changed_at=30))
    assert (memory.businesses, memory.tenant, memory.paused) == ([3, 4], None, BEFORE.paused)
    assert (memory.written_to, memory.found_kinds, memory.listed) == (
        BEFORE.written_to,
        BEFORE.found_kinds,
        BEFORE.listed,
    )


def test_a_retired_kind_does_not_come_back_from_an_older_copy():
    memory = merged(BEFORE, BEFORE.without({"storage": ["Widget"]}, 30, keep=True))
    assert (memory.written_to["storage"], memory.kept_kinds, memory.paused) == (["Pod"], ["Widget"], BEFORE.paused)


def test_a_retired_cluster_loses_its_decisions_too():
    assert merged(BEFORE, ClusterMemory.forgotten(30)) == ClusterMemory.forgotten(30)


def test_a_retired_id_can_be_used_again():
    again = ClusterMemory(businesses=[4], changed_at=40, identity="new", read_at=40)
    memory = merged(merged(ClusterMemory.forgotten(30), again), BEFORE)
    assert (memory.businesses, memory.identity, memory.paused) == ([4], "new", {})


def test_a_deletion_that_a_provider_reported_is_not_undone():
    deleted = ClusterMemory(listed={"cluster_manager": None}, changed_at=30)
    assert merged(BEFORE, deleted).listed == deleted.listed


def test_a_target_without_kinds_gives_way_to_its_variant():
    assert merged(ClusterMemory(written_to={"cmdb": []}), BEFORE).written_to == BEFORE.written_to


def test_a_later_version_is_refused():
    with pytest.raises(SyncError, match="version 4"):
        ClusterMemory.decode(BEFORE.encode() | {"version": 4})
