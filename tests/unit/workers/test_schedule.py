from collections import Counter

from bcs_sync.fleet.resolving import resolve
from bcs_sync.fleet.task_names import PROBE_TASK, RECONCILE_TASK
from bcs_sync.settings.whole import Settings
from workers.schedule import Schedule

START = 1_800_000_000


def fleet_with(count):
    clusters = [{"id": f"BCS-MESOS-{number}", "zookeeper": "127.0.0.1"} for number in range(count)]
    return resolve(Settings(clusters=clusters, storage={"urls": ["http://127.0.0.1:1"]}, reconcile_interval=300))


def sent(schedule, fleet, seconds, task=RECONCILE_TASK):
    """Each second at which the task is sent, with its cluster."""
    return [
        (second, entry.kwargs["cluster"])
        for second in seconds
        for entry in schedule.take_due(fleet, START + second)
        if entry.task == task
    ]


def test_each_cluster_is_planned_once_in_an_interval():
    plans = sent(Schedule(), fleet_with(500), range(301))
    assert Counter(Counter(cluster for _, cluster in plans).values()) == {1: 500}


def test_plans_are_spread_over_the_interval():
    plans = sent(Schedule(), fleet_with(500), range(301))
    assert max(Counter(second for second, _ in plans).values()) <= 10


def test_many_clusters_do_not_flood_their_target_with_probes():
    probes = sent(Schedule(), fleet_with(50), range(148), PROBE_TASK)
    assert len(probes) == len({cluster for _, cluster in probes}) == 50


def test_a_new_cluster_moves_no_other_clusters_plan():
    schedule = Schedule()
    plans = sent(schedule, fleet_with(20), range(150)) + sent(schedule, fleet_with(21), range(150, 301))
    assert [plan for plan in plans if plan[1] != "BCS-MESOS-20"] == sent(Schedule(), fleet_with(20), range(301))


def test_a_removed_cluster_is_planned_no_more():
    schedule = Schedule()
    sent(schedule, fleet_with(2), [0])
    assert {cluster for _, cluster in sent(schedule, fleet_with(1), range(1, 301))} == {"BCS-MESOS-0"}


def test_a_beat_that_was_frozen_sends_each_plan_once():
    assert len(sent(Schedule(), fleet_with(3), [0, 3000, 3001])) == 3
