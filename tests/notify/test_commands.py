import json

import pytest

from bcs_sync.fleet import notifying
from tests.support.fleet import ledger_of
from tests.support.receiver import SECRET
from tests.support.waiting import eventually


def test_a_hold_is_told_at_once_by_one_of_two_control_workers(fleet, webhook):
    fleet.settings["notify"] = {"urls": [webhook.url, f"nosuch://127.0.0.1/{SECRET}"], "after": 600}
    mesos = fleet.add_cluster(targets=["storage"])
    for number in range(20):
        fleet.storage.put(mesos.id, "taskgroup", f"shop/old-{number}", {})
    fleet.start("worker", "--target", "control")
    fleet.start("-A", "workers", "worker", "-Q", "control", program="celery")
    fleet.start("watch")
    eventually(lambda: webhook.messages)
    assert fleet.found("receiver-down.unusable", receiver="notify.urls[1] (nosuch)")
    [message] = webhook.messages
    assert message["title"] == f"bcs-sync: storage: deletions held, in {mesos.id}"
    assert "--allow-deletes" in message["message"]
    assert message["message"].endswith(f"http://127.0.0.1:{fleet.flower_port}/sync#/clusters/{mesos.id}")
    assert notifying.last_wake(ledger_of(fleet))
    assert SECRET not in fleet.status("--json") + fleet.log() + message["message"]


@pytest.mark.parametrize(("flags", "sent"), [((), []), (("--notify",), ["bcs-sync: a trial message"])])
def test_check_names_an_unusable_url_and_sends_only_when_asked(fleet, webhook, flags, sent):
    fleet.settings["notify"] = {"urls": [webhook.url, f"nosuch://127.0.0.1/{SECRET}"]}
    fleet.add_cluster(targets=["storage"]).launch("shop", "web", 1)
    done = fleet.run("check", "--json", *flags, expect=1)
    verdicts = {each["subject"]: each["ok"] for each in json.loads(done.stdout)}
    assert (verdicts["notify.urls[0] (json)"], verdicts["notify.urls[1] (nosuch)"]) == (True, False)
    assert webhook.titles() == sent
    assert SECRET not in done.stdout + done.stderr
