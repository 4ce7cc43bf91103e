"""What each kind of edit makes a running fleet do."""

import pytest

from bcs_sync.database.memory import ClusterMemory
from bcs_sync.fleet.changes import changes
from bcs_sync.fleet.resolving import resolve
from bcs_sync.settings.whole import Settings

URL = "http://127.0.0.1:1"
KUBE, MESOS = "BCS-K8S-1", "BCS-MESOS-1"
OF_KUBE, OF_MESOS = ({(each, "storage"), (each, "cmdb")} for each in (KUBE, MESOS))
NONE = set()


def fleet_with(kube=(), mesos=(), memories=(), **edits):
    tables = {"storage": {"urls": [URL]}, "cmdb": {"url": URL}, "autoscaler": {}}
    tables |= {name: tables[name] | edit if name in tables else edit for name, edit in edits.items()}
    clusters = [
        {"id": KUBE, "source": "kubernetes", "biz_id": 4, **dict(kube)},
        {"id": MESOS, "zookeeper": "127.0.0.1", "biz_id": 4, **dict(mesos)},
    ]
    return resolve(Settings(**{"clusters": clusters} | tables), {}, dict(memories))


def effects_of(**edits):
    found = changes(fleet_with(), fleet_with(**edits))
    return found.readers, found.targets, found.autoscalers, found.to_plan


@pytest.mark.parametrize(
    "edit",
    [{}, {"history": {"keep_days": 3}}, {"guard": {"max_count": 1}}, {"reconcile_interval": 7}],
    ids=lambda edit: next(iter(edit), "nothing"),
)
def test_a_key_that_takes_effect_at_once_stops_nothing(edit):
    assert effects_of(**edit) == (NONE, NONE, NONE, NONE)


def test_a_clusters_business_restarts_and_plans_that_cluster_alone():
    assert effects_of(kube={"biz_id": 5}) == ({KUBE}, OF_KUBE, NONE, OF_KUBE)


def test_a_key_that_only_targets_use_leaves_the_reader_running():
    assert effects_of(kube={"operator": "admin"}) == (NONE, OF_KUBE, NONE, OF_KUBE)


def test_writing_out_a_default_that_has_another_meaning_restarts_the_reader():
    assert effects_of(kube={"events": False})[0] == {KUBE}


def test_a_found_kind_restarts_the_reader():
    assert effects_of(memories={KUBE: ClusterMemory(found_kinds={"Nest": "example.com/v1"})})[0] == {KUBE}


def test_a_former_business_is_planned_for_without_a_restart():
    assert effects_of(memories={KUBE: ClusterMemory(businesses=[3])}) == (NONE, OF_KUBE, NONE, OF_KUBE)


def test_a_targets_table_plans_only_that_target_and_restarts_only_sources_that_read_the_site():
    readers, targets, _, to_plan = effects_of(cmdb={"user": "other"})
    assert (readers, targets, to_plan) == ({MESOS}, OF_KUBE | OF_MESOS, {(KUBE, "cmdb"), (MESOS, "cmdb")})


def test_the_elections_table_restarts_every_reader():
    assert effects_of(election={"enabled": False})[0] == {KUBE, MESOS}


def test_the_autoscalers_table_reopens_only_the_autoscaler():
    assert effects_of(autoscaler={"tolerance": 0.5}) == (NONE, NONE, {MESOS}, NONE)


def test_a_cluster_that_has_left_is_stopped_and_not_planned():
    kept = [{"id": KUBE, "source": "kubernetes", "biz_id": 4}]
    assert effects_of(clusters=kept) == ({MESOS}, OF_MESOS, {MESOS}, NONE)


def test_the_summary_names_what_was_added_changed_and_removed():
    clusters = [{"id": KUBE, "source": "kubernetes", "biz_id": 5}, {"id": "NEW", "source": "kubernetes"}]
    found = changes(fleet_with(), fleet_with(clusters=clusters, guard={"max_count": 1}))
    assert str(found.summary) == f"added NEW; changed guard, {KUBE}; removed {MESOS}"
