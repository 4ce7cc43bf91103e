"""Clusters that are read from bcs-storage, and go to CMDB."""

import threading

from bcs_sync.net.server import Response
from tests.support import golden
from tests.support.fleet import ledger_of
from tests.support.targets import answer, pod, storage_refusal
from tests.support.waiting import becomes, eventually

K8S = "BCS-K8S-40001"


def put_pods(fleet, *pods):
    for each in pods:
        fleet.storage.put(K8S, "Pod", f"shop/{each['metadata']['name']}", each)


def in_cmdb(fleet, field="bk_pod_status"):
    return {place.partition("/")[2]: each[field] for place, each in fleet.cmdb.pods(K8S).items()}


def watches(fleet):
    return [each for each in fleet.storage.requests if each.method == "POST"]


def test_pods_and_taskgroups_follow_the_stream_across_its_breaks(fleet):
    fleet.add_stored_cluster(K8S)
    mesos = fleet.add_stored_cluster("BCS-MESOS-20001")
    cases = [case for case in golden.load("cmdb/pods") if case["kind"] == "taskgroup"]
    for case in cases:
        fleet.storage.put(mesos, "taskgroup", "{namespace}/{name}".format(**case["input"]["metadata"]), case["input"])
    fleet.storage.put(K8S, "Pod", "shop/broken", {"metadata": {"name": 5}})
    fleet.start_roles()
    fleet.settle()
    assert len(fleet.cmdb.pods(mesos)) == len(cases)
    assert "Pod/shop/broken is left as it is: metadata.name: expected text" in fleet.problems()

    put_pods(fleet, *(pod(f"web-{number}") for number in range(100)))
    becomes(lambda: len(in_cmdb(fleet)), 100)
    assert len(fleet.cmdb.writes(K8S)) == 100
    assert len(watches(fleet)) > 2
    assert {each.json()["maxEvents"] for each in watches(fleet)} == {40}

    fleet.storage.delete(K8S, "Pod", "shop/web-0")  # its two events say "deleted", then "changed"
    fleet.storage.delete(K8S, "Pod", "shop/web-1")
    put_pods(fleet, pod("web-1", uid="reborn"), pod("web-2", phase="Failed"))
    becomes(lambda: (in_cmdb(fleet, "bk_pod_uuid").get("web-1"), in_cmdb(fleet)["web-2"]), ("reborn", "Failed"))
    fleet.settle()
    assert (len(in_cmdb(fleet)), "web-0" in in_cmdb(fleet)) == (99, False)
    assert {each.method for each in fleet.storage.requests if "/dynamic/watch/" not in each.path} == {"GET"}


def test_more_pods_than_storage_lists_at_once_are_all_read(fleet):
    fleet.add_stored_cluster(K8S, dry_run=True)
    put_pods(fleet, *(pod(f"web-{number}") for number in range(3100)))
    fleet.start("watch")
    becomes(lambda: ledger_of(fleet).hlen(f"bcs:{{{K8S}}}:objects"), 3100)


def test_lost_events_are_made_good_and_a_bad_list_deletes_nothing(fleet):
    fleet.settings["storage"]["list_interval"] = 1
    fleet.add_stored_cluster(K8S)
    put_pods(fleet, pod("a"), pod("b"), pod("c"))
    over, list_answer = threading.Event(), None

    def misleading_stream():
        yield b'{"type":0,"value":null}{"type":4}{"type":2,"value":{"namespace":"shop","resourceName":"a"}}'
        over.wait(150)

    def fault(request):
        return Response(misleading_stream()) if request.method == "POST" else "limit=" in request.path and list_answer

    fleet.storage.fault = fault
    fleet.start_roles()
    fleet.settle()
    put_pods(fleet, pod("b", phase="Failed"), pod("d"))
    fleet.storage.delete(K8S, "Pod", "shop/c")
    becomes(lambda: in_cmdb(fleet), {"a": "Running", "b": "Failed", "d": "Running"})

    fleet.cmdb.requests.clear()
    for list_answer, words in (  # noqa: B007 (`fault` reads it)
        (Response(b"", 500), "answered HTTP 500"),
        (storage_refusal(1405085, []), "refused with code 1405085"),
        (answer(result=True, code=0, data={"a": 1}), "gave a malformed reply"),
    ):
        eventually(lambda words=words: f"storage cannot be read: {fleet.storage.url} {words}" in fleet.problems())
    list_answer = answer(result=True, code=0, data=[])
    fleet.run("reconcile")
    assert not fleet.found("deletions-held")  # each pod was read by itself, and found

    for name in "abd":
        fleet.storage.delete(K8S, "Pod", f"shop/{name}")
    [held] = eventually(lambda: fleet.found("deletions-held", kind="Pod", count=3))
    assert "storage lists no Pod at all" in str(held.values["reason"])
    assert fleet.cmdb.writes(K8S) == []
    over.set()
