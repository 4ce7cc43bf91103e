"""Export services, which a load balancer reads. Each test has a cluster of its own in one shared `up`."""

import json
import random

from bcs_sync.demo import samples
from bcs_sync.systems.mesos.exports import ExportDeriver
from tests.support.waiting import becomes, eventually


def ports_in(export):
    return export and sorted(each["targetPort"] - 31000 for each in export["ports"][0]["backends"] or ())


def backends(mesos, place="shop/web"):
    """Each sample taskgroup's host port tells its index."""
    export = mesos.stored("exportservice").get(place)
    assert export == mesos.fleet.storage.watch_copy(mesos.id, place)
    return ports_in(export)


def export_writes(mesos):
    return [each for each in mesos.fleet.storage.writes(mesos.id) if "/exportservice/" in each.path]


def history(mesos):
    return [ports_in(each.json()["data"]) for each in export_writes(mesos) if "/watch/" not in each.path]


def launch_exported(mesos, instances):
    ids = mesos.launch("shop", "web", instances)
    becomes(lambda: len(mesos.stored()), instances)
    mesos.save("service/shop/web", samples.exported_service("shop", "web"))
    becomes(lambda: backends(mesos), list(range(instances)))
    return ids


def test_backends_follow_taskgroups_that_come_go_and_move(mesos):
    first, *_ = launch_exported(mesos, 2)
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 2))
    becomes(lambda: backends(mesos), [0, 1, 2])
    mesos.delete(f"application/shop/web/{first}")
    becomes(lambda: backends(mesos), [1, 2])
    moved = samples.taskgroup("shop", "web", 1)
    moved["Taskgroup"][0]["PortMappings"][0]["HostPort"] = 31007
    mesos.save_taskgroup(moved)
    becomes(lambda: backends(mesos), [2, 7])
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 2, status="Failed"))
    becomes(lambda: backends(mesos), [7])
    assert len(history(mesos)) == 5


def test_an_edit_keeps_the_backends_and_removing_the_group_deletes_both_copies(mesos):
    launch_exported(mesos, 3)
    service = samples.exported_service("shop", "web")
    service["metadata"]["labels"]["BCSBALANCE"] = "source"
    mesos.save("service/shop/web", service)
    becomes(lambda: mesos.stored("exportservice")["shop/web"]["balance"], "source")
    assert history(mesos) == [[0, 1, 2]] * 2
    del service["metadata"]["labels"]["BCSGROUP"]
    mesos.save("service/shop/web", service)
    becomes(lambda: backends(mesos), None)
    assert [(each.method, "/watch/" in each.path) for each in export_writes(mesos)[-2:]] == [
        ("DELETE", True),
        ("DELETE", False),
    ]


def test_a_rolling_update_never_leaves_it_without_backends(mesos):
    launch_exported(mesos, 1)
    for index in range(1, 30):
        mesos.save_taskgroup(samples.taskgroup("shop", f"v{index}", index) | {"Taskgroup": web_tasks(index)})
        mesos.delete(f"application/shop/{f'v{index - 1}' if index > 1 else 'web'}")
    becomes(lambda: backends(mesos), [29])
    assert all(history(mesos))


def web_tasks(index):
    return samples.taskgroup("shop", "web", index)["Taskgroup"]


def test_a_change_that_leaves_the_backends_alone_writes_nothing(mesos):
    launch_exported(mesos, 2)
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 0, status="Lost"))
    mesos.launch("shop", "cart", 2)
    export = mesos.stored("exportservice")["shop/web"]
    export["ports"][0]["backends"].reverse()  # as upstream may have left it
    mesos.fleet.storage.put(mesos.id, "exportservice", "shop/web", export)
    mesos.reconcile()
    assert len(export_writes(mesos)) == 2


def test_it_appears_without_any_application_and_a_surplus_one_goes(mesos):
    mesos.fleet.storage.put(mesos.id, "exportservice", "shop/left-by-upstream", {})
    mesos.save("service/shop/web", samples.exported_service("shop", "web"))
    becomes(lambda: backends(mesos), [])
    mesos.reconcile()
    assert list(mesos.stored("exportservice")) == ["shop/web"]


def test_an_unreadable_taskgroup_or_service_takes_nothing_away(mesos):
    first, *_ = launch_exported(mesos, 2)
    mesos.save(f"application/shop/web/{first}", b"{")
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 5) | {"Taskgroup": []})
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 2))
    becomes(lambda: backends(mesos), [0, 1, 2])
    mesos.save("service/shop/web", b"")
    eventually(lambda: "exportservice/shop/web is left as it is" in mesos.problems())
    mesos.reconcile()
    assert backends(mesos) == [0, 1, 2]
    mesos.save("service/shop/web", samples.exported_service("shop", "web"))
    mesos.delete(f"application/shop/web/{first}")
    becomes(lambda: backends(mesos), [1, 2])


def test_names_with_dots_do_not_collide(mesos):
    for namespace, name in (("a.b", "c"), ("a", "b.c")):
        mesos.save(f"service/{namespace}/{name}", samples.exported_service(namespace, name))
    mesos.settle()
    mesos.reconcile()
    assert (mesos.stored("exportservice").keys(), len(mesos.writes())) == ({"a.b/c", "a/b.c"}, 6)


def test_held_taskgroups_stay_backends_until_approved_even_when_redis_is_lost_too(fleet):
    mesos = fleet.add_cluster(targets=["storage"])
    watcher = fleet.start_roles()
    ids = launch_exported(mesos, 20)
    watcher.terminate()
    watcher.wait()
    for name in ids[:15]:
        mesos.delete(f"application/shop/web/{name}")
    mesos.save_taskgroup(samples.taskgroup("shop", "web", 20))
    fleet.redis.flush()
    fleet.start("watch")
    fleet.settle()
    assert history(mesos) == [list(range(20)), list(range(21))]
    mesos.reconcile("--allow-deletes")
    assert backends(mesos) == list(range(15, 21))


def test_the_order_of_events_does_not_matter():
    twin = samples.taskgroup("shop", "other", 0) | {"Taskgroup": web_tasks(0)}
    stray = samples.taskgroup("shop", "web", 3) | {"ObjectMeta": {}}
    values = {
        "service/shop/web": samples.exported_service("shop", "web"),
        "taskgroup/shop/first": samples.taskgroup("shop", "web", 0),
        "taskgroup/shop/twin": twin,
        "taskgroup/shop/second": samples.taskgroup("shop", "web", 1),
        "taskgroup/shop/stray": stray,
    }
    changes = [(key, json.dumps(value).encode()) for key, value in values.items()]
    for seed in range(20):
        deriver = ExportDeriver()
        deriver.feed([*random.Random(seed).sample(changes, len(changes)), ("taskgroup/shop/first", None)])
        [(_, export)] = deriver.take(everything=False)
        assert ports_in(json.loads(export)) == [0, 1]
