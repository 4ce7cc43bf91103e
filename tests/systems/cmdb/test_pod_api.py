"""A fleet that writes through CMDB's pod API."""

import json

from tests.support.waiting import becomes

ADVICE = 'write api = "pods" under [cmdb]'


def test_once_its_settings_name_no_api_it_keeps_to_that_one_and_says_what_to_write(fleet):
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


def test_status_names_another_writer_that_deletes_a_pod(fleet):
    mesos = fleet.add_cluster()
    mesos.launch("shop", "web", 1)
    fleet.start_roles()
    fleet.settle()
    [pod] = mesos.pods().values()
    condition = {name: pod[name] for name in ("bk_pod_cluster", "bk_pod_namespace", "bk_pod_name")}
    fleet.cmdb.call("DELETE", "delete", {"condition": condition})
    mesos.reconcile()
    [note] = fleet.found("rewritten-lately", target="cmdb")
    assert note.values["rewrites"].code == "other-deleted"
