"""What another user of the machine can reach of `up`."""

import re
from urllib.parse import urlsplit

import psutil
import pytest

from bcs_sync.fleet.resolving import resolve
from bcs_sync.local.servers import free_port
from bcs_sync.local.stopped_store import readable_store
from bcs_sync.settings.whole import Settings
from tests.support.waiting import eventually
from tests.support.web import fetch

SERVICES = "/bcsstorage/v1/mesos/dynamic/namespace_resources/clusters/C/namespaces/shop/service"


@pytest.fixture(scope="module")
def fleet(module_fleet):
    """In a folder where an earlier release's drop-in command has run."""
    fleet = module_fleet
    fleet.settings |= {"storage": None, "cmdb": None, "redis": None}
    fleet.mesos = fleet.add_cluster(biz_id=None)
    fleet.mesos.launch("shop", "web", 1)
    fleet.state = fleet.folder / ".bcs-sync"
    (fleet.state / "k8s-watch-BCS-K8S-40001-8081").mkdir(0o700, parents=True)
    fleet.state.chmod(0o755)
    fleet.up = fleet.start("up")
    eventually(lambda: "first sync done" in fleet.log())
    fleet.port = urlsplit((fleet.state / "store-url").read_text().strip()).port
    fleet.token = (fleet.state / "store-token").read_text().strip()
    return fleet


@pytest.mark.parametrize("login", [None, "Bearer", "Bearer wrong", "Bearer é"])
@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", SERVICES),
        ("PUT", f"{SERVICES}/web"),
        ("DELETE", SERVICES),
        ("POST", "/bcsstorage/v1/dynamic/watch/C/service"),
        ("GET", "/bcsstorage/v1/events?clusterId=C&length=1"),
        ("PUT", "/bcsstorage/v1/events"),
        ("GET", "/bcsapi/v4/storage/events?clusterId=C&length=1"),
    ],
)
def test_the_store_refuses_a_request_without_its_token(fleet, method, path, login):
    assert fetch(fleet.port, path, method, headers={"Authorization": login}, json={"data": {}}).status_code == 401


def test_the_token_opens_what_the_fleet_wrote(fleet):
    path = f"/bcsstorage/v1/mesos/dynamic/all_resources/clusters/{fleet.mesos.id}/application"
    [record] = fetch(fleet.port, path, headers={"Authorization": f"Bearer {fleet.token}"}).json()["data"]
    assert record["resourceName"] == "web"


def test_no_login_is_in_the_log_or_on_a_command_line(fleet):
    password = urlsplit((fleet.state / "redis-url").read_text()).password
    shown = fleet.log() + str([each.cmdline() for each in psutil.Process(fleet.up.pid).children(recursive=True)])
    assert "redis-server" in shown
    assert not re.search(f"{fleet.token}|{password}", shown)


def test_nothing_on_disk_is_open_to_others(fleet):
    assert [each.name for each in (fleet.state, *fleet.state.iterdir()) if each.stat().st_mode & 0o077] == []


def test_the_copy_that_diff_serves_of_a_stopped_store_needs_a_token_too(tmp_path):
    with readable_store(resolve(Settings(state_dir=tmp_path)).installation) as store:
        assert fetch(urlsplit(store.urls[0]).port, SERVICES).status_code == 401


def test_a_drop_in_command_takes_a_password_off_its_command_line(fleet):
    url = f"redis://:hunter2@127.0.0.1:{free_port()}"
    flags = ("--clusterinfo", f"{fleet.zookeeper.address}/absent", "--cluster", "BCS-MESOS-10009", "--redis", url)
    process = fleet.start("mesos-watch", *flags, "--storage_address", fleet.storage.url, forks=False)
    eventually(lambda: "to see how it is doing" in fleet.log())
    assert "hunter2" not in str(psutil.Process(process.pid).cmdline())
    process.terminate()
