"""What `check` says of a cluster's id, of a shared cluster's guests, and of contents that leave a cluster."""

import json

import pytest

from bcs_sync.errors import SyncError
from bcs_sync.fleet.resolving import resolve
from bcs_sync.fleet.roster import fleet_of
from bcs_sync.net.server import Request
from bcs_sync.report.scope import fresh_roster
from bcs_sync.report.takeover import Danger, takeover_checks
from bcs_sync.settings.whole import Settings

ID = "BCS-K8S-40001"
CMDB = {"url": "http://127.0.0.1:1", "api": "kube"}
MESOS = {"source": "zookeeper", "zookeeper": "127.0.0.1:1"}


@pytest.fixture
def check(storage, tmp_path):
    """Gives each warning and failure by its subject's last word."""

    def check(cluster_id=ID, tables=None, **keys):
        tables = {"storage": {"urls": [storage.url]}} | (tables or {})
        settings = Settings(
            clusters=[{"id": cluster_id, "source": "kubernetes"} | keys],
            state_dir=tmp_path,
            **tables,
        )
        roster, found = fresh_roster(resolve(settings)), {}
        for subject, work in takeover_checks(fleet_of(settings, roster).select(), roster):
            try:
                work()
            except SyncError as error:
                found[subject.split()[-1]] = f"{'warning' if isinstance(error, Danger) else 'FAILED'}: {error}"
        return found

    return check


def store_namespace(storage, cluster, **annotations):
    body = json.dumps({"data": {"metadata": {"name": "shop", "annotations": annotations}}}).encode()
    path = f"/bcsstorage/v1/k8s/dynamic/cluster_resources/clusters/{cluster}/Namespace/shop"
    storage.application(Request("PUT", path, {}, body))


@pytest.mark.parametrize(("cluster_id", "keys"), [(ID, {}), ("BCS-MESOS-10001", MESOS), ("BCS-TEST01-10001", MESOS)])
def test_an_id_that_bcs_can_have_passes(check, cluster_id, keys):
    assert check(cluster_id, **keys) == {}


@pytest.mark.parametrize("cluster_id", ["bcs-k8s-40001", "BCS_K8S_40001", "40001", "BCS-K8-40001", "BCS-MESOS-40001"])
def test_a_misspelt_id_fails_with_the_right_one(check, cluster_id):
    verdict = check(cluster_id)["id"]
    assert (verdict[:6], verdict.rpartition("; ")[2]) == ("FAILED", f"did you mean {ID}?")


def test_a_name_fails_with_the_form_of_an_id(check):
    assert check("prod-sh")["id"].startswith("FAILED: BCS has no id such as prod-sh")


def test_the_kubeconfigs_server_tells_the_id(check, tmp_path):
    config = {
        "current-context": "prod-sh",
        "contexts": [{"name": "prod-sh", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1/clusters/BCS-K8S-40007"}}],
    }
    (file := tmp_path / "config").write_text(json.dumps(config))
    assert check("prod-sh", kubeconfig=file)["id"].endswith("did you mean BCS-K8S-40007?")


def test_cluster_manager_tells_the_id_by_the_clusters_name(check, gateway):
    gateway.add("BCS-K8S-40007", clusterName="Prod-SH")
    assert check("prod-sh", {"cluster_manager": gateway.table})["id"].endswith("did you mean BCS-K8S-40007?")


def test_a_made_up_id_passes_if_cluster_manager_has_it(check, gateway):
    gateway.add("prod-sh")
    assert check("prod-sh", {"cluster_manager": gateway.table}) == {}


@pytest.mark.parametrize(("cluster_id", "verdict"), [("prod-sh", "warning"), ("bcs-k8s-40001", "FAILED")])
def test_an_id_that_has_records_fails_only_in_the_wrong_case(check, storage, cluster_id, verdict):
    store_namespace(storage, cluster_id)
    assert check(cluster_id)["id"].startswith(f"{verdict}: BCS generates no id such as {cluster_id}, though records")


def test_cmdb_alone_needs_the_id_too(check):
    assert check("prod-sh", {"storage": None, "cmdb": CMDB}, biz_id=3)["id"].startswith("FAILED")


def test_the_embedded_store_takes_any_id_and_any_kind(check):
    assert check("prod-sh", {"storage": None}, extra_kinds=["Secret"]) == {}


def test_guests_are_in_danger_while_only_storage_is_ours(check, storage):
    store_namespace(storage, ID, **{"io.tencent.bcs.projectcode": "red"})
    assert check()["guests"].startswith("warning: it may be a shared cluster, since storage has 1 namespace with")


def test_guests_are_safe_once_cmdb_is_ours_too(check, storage):
    store_namespace(storage, ID, **{"io.tencent.bcs.projectcode": "red"})
    assert check(ID, {"cmdb": CMDB}, biz_id=3) == {}


@pytest.mark.parametrize("is_shared", [True, False])
def test_cluster_manager_tells_whether_there_can_be_guests(check, storage, gateway, is_shared):
    gateway.add(ID, is_shared=is_shared)
    store_namespace(storage, ID, **{"io.tencent.bcs.projectcode": "red"})
    assert ("guests" in check(ID, {"cluster_manager": gateway.table})) == is_shared


@pytest.mark.parametrize("kind", ["ConfigMap", "Secret"])
def test_contents_that_go_to_storage_get_a_warning(check, kind):
    assert check(kinds=["Pod", kind]).keys() == {f"{kind}s"}


def test_masked_contents_get_none(check):
    assert check(kinds=["Pod", "Secret"], masks=[{"kind": "Secret", "path": "data"}]) == {}
