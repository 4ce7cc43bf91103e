"""The search for the usual kinds, on servers that a real one of today cannot be made to resemble."""

import pytest

from bcs_sync.api.errors import SourceLost
from bcs_sync.demo.api_server import API_VERSIONS
from bcs_sync.fleet.sources import read_with_found_kinds
from bcs_sync.net.server import Response
from bcs_sync.settings.clusters import ConfiguredCluster
from bcs_sync.settings.whole import Settings
from tests.support.kube_reader import parts_of, write_kubeconfig
from tests.support.routes import reader_spec
from tests.support.targets import Observed, answer

GAME, FEDERATION = "tkex.tencent.com/v1alpha1", "federation.bkbcs.tencent.com/v1"
# As Kubernetes 1.20 serves them.
VERSIONS = API_VERSIONS | {"CronJob": "batch/v1beta1", "Ingress": "extensions/v1beta1", "GameDeployment": GAME}
VERSIONS |= {"MultiClusterResourceQuota": FEDERATION}


def serve(request):
    """It has one object of each kind."""
    path, (_, query) = request.path.partition("?")[0], parts_of(request.path)
    if path == "/apis":
        versions = sorted(set(VERSIONS.values()) - {"v1"})
        return answer(groups=[{"name": each.split("/")[0], "versions": [{"groupVersion": each}]} for each in versions])
    if kinds := [kind for kind, version in VERSIONS.items() if path in (f"/api/{version}", f"/apis/{version}")]:
        return answer(resources=[{"kind": kind, "name": kind.lower(), "verbs": ["list", "watch"]} for kind in kinds])
    if "watch" in query:
        return Response(b"")
    if not query:
        return Response(b"", 404)
    return answer(metadata={"resourceVersion": "1"}, items=[{"metadata": {"name": "a", "resourceVersion": "1"}}])


@pytest.fixture
def server(tmp_path):
    server = Observed(serve)
    write_kubeconfig(tmp_path / "k.yaml", server.url)

    def read(**keys):
        cluster = ConfiguredCluster(id="C", kubeconfig=tmp_path / "k.yaml", **keys)
        return read_with_found_kinds(reader_spec(Settings(), cluster), lambda each: each.cluster.kubernetes_kinds())[1]

    server.read = read
    yield server
    server.stop()


def test_an_old_cluster_gives_its_cron_jobs_and_ingresses(server):
    objects, coverage, problems, *_ = server.read()
    assert objects.keys() >= {"CronJob//a", "Ingress//a", "GameDeployment//a"}
    assert (coverage.incomplete, problems) == ({}, [])


def test_finding_a_kind_costs_no_second_list(server):
    server.read()
    lists = [each for each in server.requests if each.path.startswith("/api/v1/pod?") and "watch" not in each.path]
    assert len(lists) == 1


def test_a_usual_group_that_is_down_is_no_problem(server):
    server.fault = lambda request: FEDERATION in request.path and Response(b"", 503)
    objects, coverage, problems, *_ = server.read()
    assert ("GameDeployment//a" in objects, coverage.incomplete, problems) == (True, {}, [])


def test_no_pod_is_read_before_it_is_known_whether_the_cluster_has_the_game_kinds(server):
    server.fault = lambda request: GAME in request.path and Response(b"", 503)
    with pytest.raises(SourceLost, match="503"):
        server.read()
    assert not [each for each in server.requests if "/pod?" in each.path]


def test_a_cluster_that_excludes_the_game_kinds_does_not_wait_for_their_group(server):
    server.fault = lambda request: GAME in request.path and Response(b"", 503)
    assert "Pod//a" in server.read(exclude_kinds=["*.tkex.tencent.com"]).objects
