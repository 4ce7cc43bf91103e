"""Which of CMDB's APIs a fleet uses when its settings name none."""

import pytest

from bcs_sync.database.memory import ClusterMemory
from bcs_sync.fleet.roster import Roster, fleet_of
from bcs_sync.settings.whole import Settings


def wrote(variant, *kinds):
    return Roster({"C": ClusterMemory(written_to={variant: list(kinds)})})


WROTE_PODS = wrote("cmdb.pods", "taskgroup")


def settings_with(**table):
    return Settings(clusters=[{"id": "C", "zookeeper": "zk", "biz_id": 3}], cmdb={"url": "http://cmdb", **table})


@pytest.mark.parametrize(
    ("roster", "api"),
    [
        (Roster(), "kube"),
        (wrote("storage"), "kube"),
        (wrote("cmdb.kube", "taskgroup"), "kube"),
        (WROTE_PODS, "pods"),
        (wrote("cmdb"), "pods"),
    ],
    ids=["a new fleet", "without CMDB so far", "wrote through the kube API", "wrote through the pod API", "of 0.1.0"],
)
def test_it_is_the_kube_api_unless_the_fleet_has_written_through_the_pod_api(roster, api):
    cmdb = fleet_of(settings_with(), roster).installation.site.table("cmdb")
    assert (cmdb.api, len(cmdb.warnings())) == (api, api == "pods")


@pytest.mark.parametrize("api", ["kube", "pods"])
def test_settings_that_name_one_decide(api):
    cmdb = fleet_of(settings_with(api=api), WROTE_PODS).installation.site.table("cmdb")
    assert (cmdb.api, cmdb.warnings()) == (api, [])
