"""An id in the wrong letter case must not give a cluster a second set of records."""

from tests.support.waiting import becomes, eventually


def test_it_goes_on_where_it_has_records_and_begins_nowhere_else(fleet):
    mesos = fleet.add_cluster()
    mesos.id = mesos.settings["id"] = "bcs-mesos-10001"
    mesos.launch("shop", "web", 1)
    fleet.storage.put(mesos.id, "taskgroup", "shop/old", {})
    fleet.start_roles()
    eventually(lambda: 'where BCS would not look; set id = "BCS-MESOS-10001"' in fleet.problems("--target", "cmdb"))
    becomes(lambda: len(mesos.stored("application")), 1)
    assert fleet.cmdb.writes(mesos.id) == []
    assert "did you mean BCS-MESOS-10001?" in fleet.run("check", expect=1).stdout


def test_its_records_can_be_retired_once_the_id_is_right(fleet):
    fleet.settings["cmdb"] = None
    mesos = fleet.add_cluster(id="bcs-mesos-10001")
    mesos.launch("shop", "web", 1)
    fleet.storage.put("bcs-mesos-10001", "taskgroup", "shop/old", {})
    for name in ("bcs-mesos-10001", mesos.id):
        fleet.stop()
        mesos.settings["id"] = name
        fleet.start_roles()
        fleet.settle()
    assert "is still synced" in fleet.run("retire", mesos.id, "--purge", expect=2).stderr
    fleet.run("retire", "bcs-mesos-10001", "--purge")
    assert (len(fleet.storage.records("bcs-mesos-10001")), len(mesos.stored())) == (0, 1)
