"""docker-compose.yml's own commands, run as processes. Only the names of hosts, ports and folders are changed."""

import re
import subprocess
from functools import cache

import yaml

from bcs_sync.local.servers import free_port
from tests.support import ROOT
from tests.support.fleet import BIN
from tests.support.waiting import becomes, eventually
from tests.support.web import fetch

DOCKERFILE = (ROOT / "Dockerfile").read_text()


@cache
def services():
    command = ["docker-compose", "--profile", "demo", "config"]
    return yaml.safe_load(subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout)["services"]


def test_nothing_runs_as_root_or_unchecked_or_on_an_outer_port():
    assert re.findall(r"^USER (\d+)", DOCKERFILE, re.MULTILINE) == ["10001"]
    for service in services().values():
        assert service["image"] == "bcs-sync" or service["user"] != "root"
        assert service["healthcheck"]["test"]
        assert all("127.0.0.1" in str(port) for port in service.get("ports", ()))
    assert not {"ports", "container_name"} & services()["worker"].keys()


def test_the_image_is_built_once_and_before_all_that_use_it():
    assert [name for name, service in services().items() if "build" in service] == ["watcher"]
    for name, service in services().items():
        if service["image"] == "bcs-sync" and name != "watcher":
            assert ("watcher" in service["depends_on"], service["pull_policy"]) == (True, "never")


def test_the_demo_profile_comes_into_sync_and_passes_its_health_checks(fleet):
    ports = {str(port): str(free_port()) for port in (6379, 5555, 9108, 50024, 8080)}
    ports["2181"] = str(fleet.zookeeper.port)

    def local(text):
        text = re.sub(r"(redis|zookeeper|sandbox|0\.0\.0\.0)(?=:\d)", "127.0.0.1", text)
        return re.sub(rf"\b({'|'.join(ports)})\b", lambda match: ports[match[0]], text)

    def variables(name):
        own = services()[name].get("environment", {})
        assert "BCS_SYNC_LIVENESS_DIR" in DOCKERFILE
        folders = {"BCS_SYNC_CONFIG": "demo.toml", "BCS_SYNC_LIVENESS_DIR": f"alive-{name}"}
        return {variable: local(value) for variable, value in own.items()} | folders

    def health(name):
        program, *arguments = map(local, services()[name]["healthcheck"]["test"][1:])
        if (BIN / program).exists():
            return fleet.run(*arguments, program=program, expect=None, **variables(name)).returncode
        return subprocess.run([program, *arguments]).returncode

    (fleet.folder / "demo.toml").write_text(local((ROOT / "deploy/demo.toml").read_text()))
    ours = [name for name, service in services().items() if service["image"] == "bcs-sync"]
    assert health("worker") == 1
    with subprocess.Popen([*map(local, services()["redis"]["command"]), "--bind", "127.0.0.1"]) as redis:
        try:
            for name in ours:
                fleet.start(*map(local, services()[name]["command"]), **variables(name))
            becomes(lambda: fetch(ports["9108"], "/healthz").status_code, 200)
            eventually(lambda: 'target="cmdb"} 120.0' in fetch(ports["9108"], "/metrics").text)
            becomes(lambda: fetch(ports["5555"], "/sync").status_code, 401)
            for name in [*ours, "redis"]:
                becomes(lambda name=name: (name, health(name)), (name, 0))
            fleet.stop()
        finally:
            redis.kill()
