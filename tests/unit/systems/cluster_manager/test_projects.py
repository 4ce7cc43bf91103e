import pytest

from bcs_sync.api import TargetError
from bcs_sync.systems.cluster_manager.projects import projects_of as shared_projects
from bcs_sync.systems.cluster_manager.settings import ClusterManager
from tests.support.gateway import REFUSALS, SAMPLES, TOKEN, project_failure
from tests.support.targets import answer
from tests.support.waiting import eventually


def projects_of(gateway, **table):
    return shared_projects(ClusterManager(**gateway.table | {"interval": 600} | table))


def test_the_sample_gives_its_business(gateway):
    gateway.fault = lambda _: answer(**SAMPLES["get_project_response"])
    assert projects_of(gateway).business_of("red") == 7
    assert gateway.paths("") == ["/bcsapi/v4/bcsproject/v1/projects/red"]


@pytest.mark.parametrize("business", ["", "0"])
def test_a_project_may_have_no_business(gateway, business):
    gateway.projects["red"] = business
    assert projects_of(gateway).business_of("red") is None


@pytest.mark.parametrize("is_exempt", [True, False])
def test_an_absent_project_has_no_business(gateway, is_exempt):
    gateway.is_exempt = is_exempt
    assert projects_of(gateway).business_of("red") is None


@pytest.mark.parametrize(
    "reply",
    [
        project_failure(1405501, "server selection timeout"),
        project_failure(40404, "said of any failure of the database"),
        project_failure(40403, f"no permission for {TOKEN}"),
        answer(code=0, data=None),
        answer(code=0, data={"businessID": "seven"}),
        answer(code=0, data={}),
        answer(data={"businessID": "7"}),
        *REFUSALS.values(),
    ],
)
def test_a_doubt_is_an_error(gateway, reply):
    gateway.fault = lambda _: reply
    with pytest.raises(TargetError, match="project-manager") as caught:
        projects_of(gateway).business_of("red")
    assert TOKEN not in str(caught.value)


@pytest.mark.parametrize("code", ["..", "a/b", "a?all=true", "red,blue", "红 队"])
def test_a_strange_code_stays_text(gateway, code):
    gateway.projects = {"red": "7", "a": "8"}
    assert projects_of(gateway).business_of(code) is None
    assert len(gateway.paths("/v1/projects?all=true&projectCode=")) == len(gateway.requests) == 1


def test_many_clusters_and_projects_take_few_requests(gateway):
    gateway.projects = {f"p{number}": str(number) for number in range(1, 501)}
    assert [projects_of(gateway).business_of(code) for code in [*gateway.projects] * 2] == [*range(1, 501)] * 2
    assert len(gateway.requests) == 21


def test_a_token_that_may_not_list_reads_each_project(gateway):
    gateway.projects = {f"p{number}": str(number) for number in range(1, 31)}
    gateway.fault = lambda request: "?" in request.path and project_failure(40403, "no permission")
    assert [projects_of(gateway).business_of(code) for code in gateway.projects] == [*range(1, 31)]


def test_an_outage_costs_one_request_for_all_projects(gateway):
    gateway.fault = lambda _: REFUSALS[503]
    for code in ("red", "blue", "green"):
        with pytest.raises(TargetError, match="gateway with HTTP 503"):
            projects_of(gateway).business_of(code)
    assert len(gateway.requests) == 1


def test_a_changed_business_is_noticed(gateway):
    gateway.projects["red"] = "7"
    projects = projects_of(gateway, interval=1)
    assert projects.business_of("red") == 7
    gateway.projects["red"] = "8"
    eventually(lambda: projects.business_of("red") == 8)


@pytest.mark.parametrize(("tenants", "asked_in"), [(["blue", "red"], ["blue", "red"]), ([], [None])])
def test_projects_are_asked_for_in_the_clusters_tenant_if_bcs_has_tenants(gateway, tenants, asked_in):
    table = ClusterManager(**gateway.table | {"interval": 600, "tenants": tenants})
    for tenant in ("blue", "red", "blue"):
        shared_projects(table, tenant).business_of("shop")
    assert [each.headers.get("x-bk-tenant-id") for each in gateway.requests] == asked_in
