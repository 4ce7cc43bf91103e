"""Huge, deep and oddly named objects reach their own record or are refused by name."""

from bcs_sync.demo import samples
from tests.support.values import named, secret
from tests.support.waiting import becomes

ODD_NAMES = ["a b", " a", "a.b", "50%", "a%2Fb", "%2e%2e", "a?b=c", "a#b", "中文", "a+b", "a;b", "a\\b"]


def test_odd_names_reach_their_own_records_and_no_other(mesos):
    neighbours = {"shop/a", "shop/b", "a/shop"}
    places = [each.split("/") for each in neighbours] + [["shop", name] for name in ODD_NAMES]
    places += [[name, f"in {number}"] for number, name in enumerate(ODD_NAMES)]
    for namespace, name in places:
        mesos.save(f"application/{namespace}/web/{name}", named(namespace, name) | {"Status": "Killed"})
    for number, name in enumerate(["a/b", "../a", "..", "a/"]):
        mesos.save(f"application/shop/web/bad{number}", named("shop", name))
    mesos.settle()
    assert mesos.stored().keys() == {"/".join(place) for place in places}
    assert len(mesos.pods()) == len(places) + 4
    problems = mesos.problems()
    for number in range(4):
        assert f"taskgroup/shop/bad{number} is left as it is: its value has the name" in problems
    mesos.run("diff")

    for namespace, name in places[len(neighbours) :]:
        mesos.delete(f"application/{namespace}/web/{name}")
    for number in range(4):
        mesos.delete(f"application/shop/web/bad{number}")
    becomes(lambda: (mesos.stored().keys(), mesos.pods().keys()), (neighbours, neighbours))


def test_nodes_of_a_megabyte_are_synced_and_a_deep_one_is_named(mesos):
    group = samples.taskgroup("shop", "web", 0)
    group["Taskgroup"][0]["Labels"] = {"large": "x" * 1_000_000, "small": "y"}
    mesos.save_taskgroup(group)
    large = secret("large") | {"datas": {"file": {"content": "A" * 1_000_000}}}
    mesos.save("secret/shop/large", large)
    mesos.save("secret/shop/deep", b'{"datas":' + b"[" * 500_000 + b"]" * 500_000 + b"}")
    mesos.settle()
    assert mesos.stored("secret")["shop/large"]["datas"]["file"]["content"] == "A" * 1_000_000
    assert [each["bk_pod_labels"] for each in mesos.pods().values()] == ['{"small":"y"}']
    assert "secret/shop/deep is left as it is: it is nested too deeply; the limit is 64 levels" in mesos.problems()
