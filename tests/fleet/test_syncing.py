"""A running fleet follows its clusters. Each test has a cluster of its own in one shared `up`."""

import itertools
import json

import pytest

from bcs_sync.demo import samples
from bcs_sync.demo.cmdb import node
from bcs_sync.net.server import Response
from tests.support import golden
from tests.support.targets import storage_refusal
from tests.support.waiting import becomes, eventually

KINDS = ("application", "taskgroup", "deployment", "service", "endpoint", "configmap", "secret")


def secret(name, namespace="shop", content="x"):
    return {"metadata": {"namespace": namespace, "name": name}, "datas": {"a": {"content": content}}}


def statuses(mesos):
    return [each.get("status") for each in mesos.stored().values()], [
        pod["bk_pod_status"] for pod in mesos.pods().values()
    ]


@pytest.mark.parametrize("name", golden.WATCH_CASES)
def test_the_recorded_trees_give_the_recorded_records(mesos, name):
    case = golden.load(f"watch/{name}")
    nodes = sorted(case["znodes"].items())[1:]
    mesos.save_all({path.removeprefix("/blueking/"): b"" if value is None else value for path, value in nodes})
    expected = golden.with_sorted_backends(case["stored"])

    def sent():
        writes = mesos.fleet.storage.writes(mesos.id)
        assert {write.method for write in writes} <= {"PUT"}
        return {write.path.replace(mesos.id, case["cluster"]): write.json() for write in writes}

    becomes(lambda: golden.without(sent(), "reportTime"), golden.without(expected, "reportTime"))
    assert {path: body["data"].keys() for path, body in sent().items()} == {
        path: body["data"].keys() for path, body in expected.items()
    }


def create_every_kind(mesos):
    # No `wait` here or in the callers: its snapshot would hide a watch that was not armed.
    [group] = mesos.launch("shop", "web", 1)
    mesos.save_all({f"{kind}/shop/web": value for kind, value in samples.companions("shop", "web").items()})
    becomes(lambda: [len(mesos.stored(kind)) for kind in KINDS] + [len(mesos.pods())], [1] * 8)
    return group


def test_a_change_of_every_kind_arrives_by_watch(mesos):
    group = create_every_kind(mesos)
    for kind, value in samples.companions("shop", "web").items():
        mesos.save(f"{kind}/shop/web", value | {"metadata": value["metadata"] | {"labels": {"v": "2"}}})
    mesos.save(
        "application/shop/web", samples.application("shop", "web", [group]) | {"ObjectMeta": {"labels": {"v": "2"}}}
    )
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 0, status="Lost"))
    others = [kind for kind in KINDS if kind != "taskgroup"]
    becomes(lambda: [mesos.stored(kind)["shop/web"]["metadata"]["labels"] for kind in others], [{"v": "2"}] * 6)
    becomes(lambda: statuses(mesos), (["Lost"], ["Lost"]))


def test_a_root_that_is_deleted_takes_every_kind_along_and_is_still_watched(mesos):
    create_every_kind(mesos)
    mesos.delete("")
    becomes(lambda: [mesos.stored(kind) for kind in KINDS] + [mesos.pods()], [{}] * 8)
    mesos.save("secret/shop/again", secret("again"))
    becomes(lambda: list(mesos.stored("secret")), ["shop/again"])


def test_two_back_to_back_writes_leave_none_of_200_stale(mesos):
    ids = mesos.launch("shop", "web", 200)
    becomes(lambda: statuses(mesos), (["Running"] * 200,) * 2)
    for index, name in enumerate(ids):
        for status in ("Killing", "Killed"):
            content = json.dumps(samples.taskgroup("shop", "web", index, status=status)).encode()
            mesos.client.set(f"{mesos.root}/application/shop/web/{name}", content)
    becomes(lambda: statuses(mesos), (["Killed"] * 200,) * 2)
    mesos.delete("application/shop/web")
    becomes(lambda: statuses(mesos), ([], []))


def test_a_node_deleted_and_created_at_once_ends_up_there(mesos):
    for number in range(30):
        mesos.save("secret/shop/a", secret("a", content="old"))
        mesos.delete("secret/shop" if number % 2 else "secret")
    mesos.save("secret/shop/a", secret("a", content="new"))
    becomes(lambda: [each["datas"] for each in mesos.stored("secret").values()], [{"a": {"content": "new"}}])


def test_nodes_that_are_filled_in_late(mesos):
    group = samples.taskgroup("shop", "web", 0)
    mesos.save(f"application/shop/web/{group['ID']}/a-task", {})
    eventually(lambda: f"taskgroup/shop/{group['ID']} is left as it is: the node is empty" in mesos.problems())
    mesos.save_taskgroup(group)
    becomes(lambda: statuses(mesos), (["Running"], ["Running"]))
    mesos.save("application/shop/web", samples.application("shop", "web", []))
    becomes(lambda: list(mesos.stored("application")), ["shop/web"])
    becomes(mesos.problems, "")


def test_what_changes_nothing_writes_nothing(mesos):
    mesos.launch("shop", "web", 3)
    mesos.save_all({f"{kind}/shop/web": value for kind, value in samples.companions("shop", "web").items()})
    mesos.settle()
    assert len(mesos.writes()) == 9 + 3
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 0) | {"LastUpdateTime": 1})
    for outcome in mesos.reconcile().values():
        assert (outcome["create"], outcome["update"], outcome["delete"]) == (0, 0, 0)
    assert mesos.run("diff", "--json").stdout == "[]\n"
    assert len(mesos.writes()) == 9 + 3


def records(mesos):
    return golden.without([mesos.stored(), mesos.pods()], "reportTime", "bk_pod_id", "create_time", "last_time")


def drift(mesos, neighbour):
    """Changes, removes and adds a record in both targets. Returns the first two names, and the right records."""
    storage, cmdb = mesos.fleet.storage, mesos.fleet.cmdb
    changed, removed, _ = mesos.launch("shop", "web", 3)
    mesos.settle()
    right = records(mesos)
    storage.put(mesos.id, "taskgroup", f"shop/{changed}", {"status": "wrong"})
    storage.delete(mesos.id, "taskgroup", f"shop/{removed}")
    cmdb.call("PUT", "update", {"condition": {"bk_pod_uuid": changed}, "data": {"bk_pod_workloadname": "wrong"}})
    cmdb.call("DELETE", "delete", {"condition": {"bk_pod_uuid": removed}})
    for cluster in (mesos.id, neighbour):
        storage.put(cluster, "taskgroup", "shop/added", {})
        cmdb.add(cluster, "shop/added", bk_pod_uuid=f"added to {cluster}")
    storage.put(mesos.id, "IPPoolStatic", "shop/not-our-kind", {})
    return changed, removed, right


def test_diff_lists_drift_in_both_targets_and_nothing_of_another_owner(mesos):
    changed, removed, _ = drift(mesos, "NEIGHBOUR")
    assert json.loads(mesos.run("diff", "--json", "--brief", expect=1).stdout) == [
        {
            "cluster": mesos.id,
            "target": target,
            "action": action,
            "kind": "taskgroup",
            "namespace": "shop",
            "name": name,
        }
        for target in ("storage", "cmdb")
        for action, name in (("create", removed), ("update", changed), ("delete", "added"))
    ]


def test_reconcile_repairs_drift_and_touches_no_other_cluster_or_kind(mesos):
    storage, cmdb = mesos.fleet.storage, mesos.fleet.cmdb
    *_, right = drift(mesos, "OTHER")
    assert "storage: 1 created, 1 updated, 1 deleted" in mesos.run("reconcile").stdout
    mesos.settle()
    assert records(mesos) == right
    assert (len(storage.records("OTHER")), len(cmdb.pods("OTHER")), len(mesos.stored("IPPoolStatic"))) == (1, 1, 1)


def test_a_second_writer_is_reported(mesos):
    mesos.save("secret/shop/a", secret("a"))
    becomes(lambda: len(mesos.stored("secret")), 1)
    for _ in range(3):
        assert not mesos.found("second-writer")
        mesos.fleet.storage.put(mesos.id, "secret", "shop/a", {})
        mesos.reconcile("--target", "storage")
    assert mesos.found("second-writer.repairs", key="secret/shop/a")


def test_bad_nodes_delete_nothing_are_named_and_stop_nothing(mesos):
    ids = mesos.launch("shop", "web", 7)
    mesos.settle()
    before = mesos.stored(), mesos.pods()
    groups = [samples.taskgroup("shop", "web", index) for index in range(7)]
    bad = [b"", b'{"ID": hunter2', groups[2] | {"StartTime": "hunter2"}, b"null"]
    odd = [groups[4] | {"Taskgroup": [None]}, groups[5] | {"Taskgroup": None}, groups[6] | {"Status": "Lost"}]
    mesos.save_all({f"application/shop/web/{name}": value for name, value in zip(ids, bad + odd, strict=True)})
    mesos.reconcile()

    problems = mesos.problems()
    for was, now in zip(before, (mesos.stored(), mesos.pods()), strict=True):
        assert [now[f"shop/{name}"] == was[f"shop/{name}"] for name in ids] == [True] * 4 + [False] * 3
    assert [name in problems for name in ids] == [True] * 4 + [False] * 3
    assert "StartTime: expected a whole number, found text" in problems
    assert "hunter2" not in problems + mesos.fleet.log() + mesos.run("diff").stderr


def contents(mesos):
    return {place: each["datas"]["a"]["content"] for place, each in mesos.stored("secret").items()}


@pytest.mark.parametrize(("namespace", "name"), [("elsewhere", "first"), ("shop", "node")])
def test_a_record_moves_when_its_value_names_another(mesos, namespace, name):
    mesos.save("secret/shop/node", secret(name, namespace))
    becomes(lambda: contents(mesos), {f"{namespace}/{name}": "x"})
    mesos.save("secret/shop/node", secret("renamed"))
    becomes(lambda: contents(mesos), {"shop/renamed": "x"})


def share_an_address(mesos):
    mesos.save("secret/shop/node", secret("web", content="copy"))
    becomes(lambda: contents(mesos), {"shop/web": "copy"})
    mesos.save("secret/shop/web", secret("web", content="original"))
    becomes(lambda: contents(mesos), {"shop/web": "original"})
    mesos.reconcile()


def test_the_node_with_the_records_own_name_wins_a_shared_address(mesos):
    share_an_address(mesos)
    assert "secret/shop/node is not synced: it names the same record as secret/shop/web" in mesos.problems()


def test_a_shared_record_is_deleted_only_with_the_last_of_its_nodes(mesos):
    share_an_address(mesos)
    mesos.delete("secret/shop/web")
    becomes(lambda: contents(mesos), {"shop/web": "copy"})
    assert not [write for write in mesos.writes() if write.method == "DELETE"]
    mesos.delete("secret/shop/node")
    becomes(lambda: contents(mesos), {})
    mesos.save("secret/shop/web", secret("web"))
    becomes(lambda: contents(mesos), {"shop/web": "x"})


def test_two_objects_with_one_name_are_reported_for_just_as_long_as_it_lasts(mesos):
    mesos.save_all({"secret/shop/web": secret("web"), "secret/shop/node": secret("web")})
    eventually(lambda: mesos.found("objects-skipped", key="secret/shop/node"))
    mesos.delete("secret/shop/node")
    becomes(mesos.problems, "")


def test_a_topology_that_cannot_be_read_is_named_while_pods_go_on(mesos):
    mesos.fleet.cmdb.fault = lambda request: "topoinst" in request.path and Response(b"", 500)
    mesos.launch("shop", "web", 1)
    mesos.reconcile()
    assert mesos.found("context-unread", target="cmdb")
    assert len(mesos.pods()) == 1
    mesos.fleet.cmdb.fault = None
    becomes(mesos.problems, "")


def test_wait_ends_on_a_cluster_that_never_rests(mesos):
    numbers = itertools.count()

    def change_again(request):
        if request.method == "PUT" and mesos.id in request.path:
            mesos.save("secret/shop/busy", secret("busy", content=str(next(numbers))))

    mesos.fleet.storage.fault = change_again
    mesos.save_all({"secret/shop/busy": secret("busy"), "secret/shop/calm": secret("calm")})
    mesos.settle()
    assert len(mesos.stored("secret")) == 2


def test_a_taskgroup_that_two_applications_hold_outlives_one_of_them(mesos):
    group = samples.taskgroup("shop", "web", 0)
    mesos.save(f"application/shop/old/{group['ID']}", group)
    mesos.save(f"application/shop/web/{group['ID']}", group)
    mesos.settle()
    mesos.delete("application/shop/old")
    mesos.save_taskgroup(group | {"Status": "Lost"})
    becomes(lambda: statuses(mesos), (["Lost"], ["Lost"]))
    assert "DELETE" not in {write.method for write in mesos.writes()}


def test_a_pod_moves_when_its_module_appears(mesos):
    group = samples.taskgroup("shop", "web", 0)
    group["ObjectMeta"]["annotations"] = {
        "set.bkcmdb.bkbcs.tencent.com": "a b",
        "module.bkcmdb.bkbcs.tencent.com": "新",
    }
    mesos.save_taskgroup(group)
    becomes(lambda: [pod["bk_module_id"] for pod in mesos.pods().values()], [59])
    mesos.fleet.cmdb.application.businesses[3]["child"].append(node("set", 20, "a b", node("module", 77, "新")))
    becomes(lambda: [pod["bk_module_id"] for pod in mesos.pods().values()], [77])


def test_a_refused_record_is_named_harms_no_other_and_lands_later(mesos):
    mesos.fleet.storage.fault = lambda request: request.path.endswith("/secret/bad") and storage_refusal()
    mesos.save_all({f"secret/shop/{name}": secret(name) for name in ("bad", "good")})
    eventually(lambda: "secret/shop/bad failed" in mesos.problems() and "1405082" in mesos.problems())
    assert list(mesos.stored("secret")) == ["shop/good"]
    mesos.fleet.storage.fault = None
    becomes(lambda: len(mesos.stored("secret")), 2)
    becomes(mesos.problems, "")


def test_a_target_that_is_down_gets_probes_and_holds_up_no_other(mesos):
    mesos.fleet.storage.fault = lambda request: mesos.id in request.path and Response(b"", 500)
    mesos.launch("shop", "web", 3)
    eventually(lambda: mesos.found("target-down.changes-wait", target="storage"))
    attempts = len(mesos.fleet.storage.writes(mesos.id))
    mesos.launch("shop", "cart", 40)
    becomes(lambda: len(mesos.pods()), 43)
    assert "HTTP 500" in mesos.run("wait", "--timeout", "1", expect=1).stderr
    assert len(mesos.fleet.storage.writes(mesos.id)) <= attempts + 4  # writes that were already on their way
    mesos.fleet.storage.fault = None
    becomes(lambda: len(mesos.stored()), 43)


def test_a_flood_of_surplus_records_waits_for_approval(mesos):
    mesos.save("secret/shop/real", secret("real"))
    for number in range(12):
        mesos.fleet.storage.put(mesos.id, "secret", f"shop/{number}", {})
    becomes(lambda: len(mesos.stored("secret")), 13)
    assert mesos.reconcile("--allow-deletes")["storage"]["held"] == {"secret": 12}  # they had not been shown yet
    assert "deletion of 12 secret records is held: 12 of 13 would go, and the limit is 30%" in mesos.problems()
    mesos.save("secret/shop/0", secret("0"))
    assert mesos.reconcile("--allow-deletes")["storage"]["delete"] == 11
    assert list(mesos.stored("secret")) == ["shop/0", "shop/real"]
    assert mesos.problems() == ""
