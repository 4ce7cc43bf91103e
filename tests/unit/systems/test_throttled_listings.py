"""A listing that meets a rate limit asks for that page again."""

import pytest

from bcs_sync.api.errors import Throttled
from bcs_sync.fleet import providers
from bcs_sync.net.server import Response
from bcs_sync.systems.cluster_manager.settings import ClusterManager
from tests.support.kube_cmdb.synchronizer import fill
from tests.support.kube_target import NODE, POD, SHOP, WEB, serving, target_for
from tests.support.targets import answer, digests, target_of

TOO_MANY = Response(b"", 429)


@pytest.fixture
def kube_cmdb():
    yield from serving("3.14.7")


def refusing_once(server, refusal, route):
    refusals = [refusal]
    server.fault = lambda request: route in request.path and refusals and refusals.pop()


@pytest.mark.parametrize("refusal", [TOO_MANY, answer(result=False, code=1199997, message="busy")], ids=["429", "code"])
def test_cmdbs_kube_api_is_asked_for_that_page_alone(kube_cmdb, pauses, refusal):
    fill(kube_cmdb, [NODE, SHOP, WEB, POD])
    whole, calls = digests(target_for(kube_cmdb)), len(kube_cmdb.requests)
    refusing_once(kube_cmdb, refusal, "/kube/container")
    assert digests(target_for(kube_cmdb)) == whole
    assert (len(kube_cmdb.requests), len(pauses)) == (2 * calls + 1, 1)


def test_cmdbs_pod_api_is_asked_again(cmdb, pauses):
    cmdb.add("C", "shop/a")
    refusing_once(cmdb, TOO_MANY, "/findmany")
    assert digests(target_of("cmdb", url=cmdb.url)).keys() == {"taskgroup/shop/a"}


def test_storage_is_asked_again_after_the_pause_that_it_names(storage, pauses):
    storage.put("C", "taskgroup", "shop/a", {})
    refusing_once(storage, Response(b"", 429, {"Retry-After": "4"}), "/taskgroup")
    assert (digests(target_of("storage", urls=[storage.url])).keys(), pauses) == ({"taskgroup/shop/a"}, [4])


@pytest.mark.parametrize(("seconds", "waited"), [("1", [1, 1, 1]), ("7", [7, 7]), ("60", [])])
def test_a_server_that_goes_on_refusing_fails_the_listing(storage, pauses, seconds, waited):
    storage.fault = lambda _: Response(b"", 429, {"Retry-After": seconds})
    with pytest.raises(Throttled):
        digests(target_of("storage", urls=[storage.url]))
    assert pauses == waited


def test_cluster_manager_is_asked_again(gateway, pauses):
    gateway.add("BCS-K8S-40001")
    refusals = [TOO_MANY]
    gateway.fault = lambda _: refusals and refusals.pop()
    listed = providers.ask("cluster_manager", ClusterManager(**gateway.table), providers.Answer())
    assert (listed.error, list(listed.clusters), pauses) == (None, ["BCS-K8S-40001"], [1])
