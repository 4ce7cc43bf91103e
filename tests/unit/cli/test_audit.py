"""The audit log of requests that reached hundreds of clusters."""

from bcs_sync.audit.queries import alike_as_one


def request(action, time, failing=None):
    same = {"time": time, "action": action, "actor": "root", "origin": "command", "reason": None, "target": "storage"}
    return [same | {"cluster": f"C{n}", "details": {"error": "no"} if n == failing else {}} for n in range(300)]


def test_a_cluster_with_another_outcome_keeps_its_own_entry():
    assert [each["cluster"] for each in alike_as_one(request("pause", 1, failing=7))] == ["C0 and 298 more", "C7"]


def test_each_request_keeps_its_own_entry():
    entries = [*request("pause", 1), *request("retry", 2), *request("retry", 3), *request("pause", 4)]
    assert [each["time"] for each in alike_as_one(entries)] == [1, 2, 3, 4]
