"""What is found at run time: storage and netservice through ZooKeeper, clusters through paas-cc."""

import json
from contextlib import closing

import pytest
from pydantic import SecretStr

from bcs_sync.api.errors import TargetError
from bcs_sync.net.server import Response
from bcs_sync.systems.paas.provider import PaasProvider
from bcs_sync.systems.paas.settings import Paas
from tests.support.targets import FakeStorage, answer, pod
from tests.support.waiting import becomes, eventually
from watcher.discovery import RosterWriter

ONE, TWO = "BCS-K8S-40001", "BCS-K8S-40002"


def pools(mesos):
    return [list(mesos.stored(kind).values()) for kind in ("IPPoolStatic", "IPPoolStaticDetail")]


def test_storage_and_netservice_are_found_and_followed_through_zoowriter(fleet, registry, netservice):
    fleet.settings |= {"storage": {}, "netservice": {"interval": 1}}
    mesos = fleet.add_cluster(targets=["storage"])
    mesos.launch("shop", "web", 1)
    fleet.start_roles()
    eventually(lambda: "no storage is registered in ZooKeeper" in fleet.problems())
    registry.register("storage", {"ip": "192.0.2.1"})  # without a scheme and port, it is passed over
    node = registry.register("storage", fleet.storage.registration())
    registry.register("netservice", netservice.registration())
    becomes(lambda: pools(mesos), [[netservice.summary], [netservice.detail]])
    path = f"/bcsstorage/v1/mesos/dynamic/cluster_resources/clusters/{mesos.id}/IPPoolStatic/IPPoolStatic-{mesos.id}"
    assert path in [each.path for each in mesos.writes()]

    fleet.settle()
    writes = len(mesos.writes())
    for reply, words in (
        (Response(b"<html>"), "gave a malformed reply"),
        (answer(code=0, type=9, data="text"), "gave a malformed reply; expected an answer of type 9"),
        (answer(code=1, message="no pool"), "refused with code 1: no pool"),
    ):
        netservice.fault = lambda _, reply=reply: reply
        becomes(lambda words=words: f"netservice {netservice.url} {words}" in fleet.problems(), True)
    mesos.reconcile()
    assert len(mesos.writes()) == writes
    netservice.fault = None

    successor = FakeStorage()
    successor.application = fleet.storage.application
    registry.register("storage", successor.registration())
    registry.client.delete(node)
    fleet.storage.stop()
    netservice.summary = {"poolnum": 2}
    becomes(lambda: pools(mesos)[0], [{"poolnum": 2}])
    assert len(successor.writes(mesos.id)) == 1
    successor.stop()


def businesses(fleet, cluster):
    return [biz_id for biz_id in (3, 4) for _ in fleet.cmdb.pods(cluster, biz_id)]


def test_clusters_come_change_business_leave_and_retire_without_a_restart(fleet, paas):
    login = {"app_code": "sync", "app_secret": "hunter2"}
    table = {"url": f"{paas.url}/prod", "environment": "prod", "interval": 1, "exclude": ["*-9"], **login}
    fleet.settings["paas"] = table
    others = {"BCS-K8S-9": "prod", "BCS-K8S-8": "debug"}
    paas.projects = {"p": (3, {ONE: "prod", **others}), "unbound": (0, {"BCS-K8S-7": "prod"})}
    for cluster in (ONE, TWO, *others, "BCS-K8S-7"):
        fleet.storage.put(cluster, "Pod", "shop/web", pod("web", uid=cluster))
    assert [row["cluster"] for row in json.loads(fleet.run("diff", "--json", expect=1).stdout)] == [ONE]
    paas.fault = lambda _: Response(b"", 500)
    fleet.start("up")
    eventually(lambda: fleet.found("provider-down", provider="paas-cc"))
    assert "has not listed" in fleet.run("wait", "--timeout", "0", expect=1).stderr
    paas.fault = None
    fleet.settle()
    assert businesses(fleet, ONE) == [3]
    assert paas.requests[-1].json() == login

    paas.projects = {"p": (4, {ONE: "prod"}), "q": (3, {TWO: "prod"})}
    becomes(lambda: (businesses(fleet, ONE), businesses(fleet, TWO)), ([4], [3]))

    paas.fault = lambda request: "/q/" in request.path and answer(result=False, code=9, message="hunter2?", data=None)
    eventually(lambda: "project q" in fleet.problems())
    fleet.storage.put(TWO, "Pod", "shop/more", pod("more"))
    becomes(lambda: businesses(fleet, TWO), [3, 3])
    assert "paas-cc cannot be read" in fleet.run("retire", TWO, "--purge", expect=2).stderr
    assert "hunter2" not in fleet.problems() + fleet.log()
    paas.fault = None
    assert "is still synced" in fleet.run("retire", TWO, "--purge", expect=2).stderr

    paas.projects = {"p": (4, {ONE: "prod"})}
    eventually(lambda: fleet.found("departed", cluster=TWO))
    eventually(lambda: f"{TWO} cmdb: 2 records" in fleet.run("retire", TWO, expect=None).stdout)
    counted = {"cluster": TWO, "action": "count", "targets": [{"target": "cmdb", "records": 2, "never_deleted": []}]}
    assert json.loads(fleet.run("retire", TWO, "--json").stdout) == counted
    fleet.storage.delete(TWO, "Pod", "shop/more")
    fleet.run("reconcile")
    assert businesses(fleet, TWO) == [3, 3]
    assert f"did you mean {TWO}?" in fleet.run("retire", TWO + "2", expect=2).stderr
    assert "deleted 2 records" in fleet.run("retire", TWO.lower(), "--purge").stdout
    assert (businesses(fleet, ONE), businesses(fleet, TWO), len(fleet.storage.records(TWO, "Pod"))) == ([4], [], 1)
    eventually(lambda: TWO not in fleet.status("--all"))


def test_a_business_changed_in_the_settings_moves_the_pods_though_the_private_redis_forgot(fleet):
    fleet.settings["redis"] = None
    mesos = fleet.add_cluster()
    mesos.launch("shop", "web", 2)
    fleet.start("up")
    becomes(lambda: businesses(fleet, mesos.id), [3, 3])
    fleet.stop()
    mesos.settings["biz_id"] = 4
    fleet.start("up")
    becomes(lambda: businesses(fleet, mesos.id), [4, 4])
    fleet.stop()
    fleet.settings["clusters"] = []
    fleet.run("retire", mesos.id, "--purge")
    assert (businesses(fleet, mesos.id), mesos.stored()) == ([], {})


@pytest.mark.parametrize(
    "reply",
    [
        Response(b"<html>"),
        answer(result=False, code=1, message="no", data=[]),
        answer(result=True, code=0, data=[]),
        answer(result=True, code=0, data=None),
        answer(result=True, code=0, data=[{"project_id": "p", "cc_app_id": "3"}]),
        answer(result=True, code=0, data={"count": 1, "results": [{"cluster_id": None}]}),
    ],
)
def test_a_bad_answer_from_paas_is_never_an_empty_list(paas, reply):
    settings = Paas(url=f"{paas.url}/prod", environment="prod")
    paas.projects = {"p": (3, {ONE: "prod"})}
    paas.fault = lambda request: "/clusters" in request.path and reply
    [error] = PaasProvider(settings).list_clusters().errors
    assert str(error).startswith(f"project p: {paas.url}")
    paas.fault = lambda _: reply
    with pytest.raises(TargetError, match=r"malformed|refused"):
        PaasProvider(settings).list_clusters()


def test_a_provider_is_asked_again_at_once_with_a_rotated_secret(ledger, paas):
    paas.projects = {"p": (3, {ONE: "prod"})}
    paas.fault = lambda request: None if b"second" in request.body else Response(b"", 401)
    table = Paas(url=f"{paas.url}/prod", environment="prod", app_code="sync", app_secret="first")
    versions = [ledger.settings.model_copy(update={"paas": table})]
    with closing(RosterWriter(lambda: versions[-1])) as writer:
        eventually(lambda: writer.refresh() and writer.roster.answer_of("paas").error)
        rotated = table.model_copy(update={"app_secret": SecretStr("second")})
        versions.append(ledger.settings.model_copy(update={"paas": rotated}))
        eventually(lambda: ONE in writer.refresh().readers)
