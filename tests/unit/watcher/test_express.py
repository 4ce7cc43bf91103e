from unittest.mock import Mock

from watcher.following import ExpressLane

STORM = [f"Node//{number}" for number in range(1000)]


def test_a_quiet_kind_overtakes_a_storm_of_another():
    admitted = ExpressLane(lambda: 0).admit([*STORM, "Service/shop/web"])
    assert admitted == {*STORM[:10], "Service/shop/web"}


def test_a_kind_is_admitted_again_after_its_storm():
    lane = ExpressLane(Mock(side_effect=[0, 0.5, 1]))
    lane.admit(STORM)
    assert [lane.admit(["Node//a"]) for _ in range(2)] == [set(), {"Node//a"}]
