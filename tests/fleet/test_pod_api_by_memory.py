"""A fleet that has written through CMDB's pod API, and whose settings name no API."""

import json

from tests.support.waiting import becomes

ADVICE = 'write api = "pods" under [cmdb]'


def test_it_keeps_to_that_api_and_says_what_to_write(fleet):
    mesos = fleet.add_cluster(targets=["cmdb"])
    fleet.settings["storage"] = None
    mesos.launch("shop", "web", 1)
    fleet.start_roles()
    becomes(lambda: len(mesos.pods()), 1)
    fleet.stop()

    del fleet.settings["cmdb"]["api"]
    assert ADVICE in fleet.run("check").stdout
    fleet.start_roles()
    fleet.start("beat")
    mesos.launch("shop", "api", 1)
    becomes(lambda: len(mesos.pods()), 2)
    fleet.settle()
    becomes(fleet.problems, "")
    [note] = json.loads(fleet.run("status", "--json").stdout)["notes"]
    assert ADVICE in note
    assert "No differences" in fleet.run("diff").stdout
    fleet.run("retire", mesos.id, "--target", "cmdb", "--purge", expect=2)
    assert len(mesos.pods()) == 2
    assert [each.path for each in fleet.cmdb.requests if "/kube/" in each.path] == []
