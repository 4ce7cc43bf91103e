"""The chart on a real API server, with its containers run as processes."""

import base64
import json
import re

import pytest

from tests.support import kubernetes as k8s
from tests.support.helm import CHART, Kubelet, helm
from tests.support.kube_fleet import ID, stored
from tests.support.waiting import becomes, eventually
from tests.support.web import fetch
from tests.unit.settings.test_logins import BY_HTPASSWD


class Release(Kubelet):
    def __init__(self, fleet, api):
        self.namespace = api.namespace(labels={"pod-security.kubernetes.io/enforce": "restricted"})
        self.folder = fleet.folder
        api.kubeconfig(self.folder / "admin.yaml")
        super().__init__(fleet, api, self.namespace)

    def apply(self, command, values):
        return helm(self.folder, command, "bcs-sync", CHART, "--namespace", self.namespace, values=values)


@pytest.fixture
def release(fleet, api):
    yield (release := Release(fleet, api))
    release.stop()


def test_with_default_values_it_syncs_its_own_cluster_and_passes_its_probes(release, api):
    assert "records go to the embedded store" in release.apply("install", {})
    for template in release.pods().values():
        api.create(k8s.resource("v1", "Pod", release.namespace, "trial") | {"spec": template["spec"]}, "?dryRun=All")
    release.start()
    release.exec("control", "wait", "--timeout", "90")
    status = json.loads(release.exec("control", "status", "--json").stdout)
    assert status["healthy"]
    assert "bcs-sync-watcher" in release.exec("control", "get", f"Deployment/{release.namespace}").stdout
    for _, _, container in release.containers():
        if command := container.get("livenessProbe", {}).get("exec", {}).get("command"):
            name = container["name"]
            eventually(lambda: release.exec(name, *command[1:], expect=None).returncode == 0)  # noqa: B023
        if request := container.get("readinessProbe", {}).get("httpGet"):
            port = release.ports[str(container["ports"][0]["containerPort"])]
            becomes(lambda: fetch(port, request["path"]).status_code, 200)  # noqa: B023


def test_an_upgrade_of_the_settings_reaches_running_pods_and_restarts_none(release, api, fleet):
    files = {"login": "ann:hunter2", "logins": f"li:{BY_HTPASSWD}"}
    login = {"data": {name: base64.b64encode(text.encode()).decode() for name, text in files.items()}}
    flower = {"basic_auth_file": "/secrets/bcs/login", "logins_file": "/secrets/bcs/logins"}
    api.create(k8s.resource("v1", "Secret", release.namespace, "bcs") | login)
    api.create(k8s.pod(shop := api.namespace(), "web", "node-a"))
    values = {
        "cluster": {"id": ID, "kinds": ["Pod"], "namespaces": [shop]},
        "settings": {"storage": {"urls": [fleet.storage.url]}, "flower": flower},
        "secrets": ["bcs"],
        "networkPolicy": {"enabled": True},
    }
    release.apply("install", values)
    release.start()
    becomes(lambda: set(stored(fleet, "Pod", shop)), {"web"})
    becomes(lambda: fetch(release.ports["5555"], "/sync", auth=("ann", "hunter2")).status_code, 200)
    assert fetch(release.ports["5555"], "/sync", auth=("li", "crème")).status_code == 200
    pods, password = release.pods(), release.secret("bcs-sync-redis")

    api.create(k8s.resource("v1", "ConfigMap", shop, "texts"))
    values["cluster"]["kinds"].append("ConfigMap")
    release.apply("upgrade", values)
    assert (release.pods(), release.secret("bcs-sync-redis")) == (pods, password)
    release.mount()
    becomes(lambda: set(stored(fleet, "ConfigMap", shop)), {"texts"})
    warned = re.findall(r"^warning +(\S+)", release.exec("control", "check").stdout, flags=re.MULTILINE)
    assert warned == ["ConfigMaps"]


def test_an_upgrade_of_a_key_that_needs_a_restart_replaces_the_pods_of_the_roles(release):
    release.apply("install", {})
    before = release.pods()
    release.apply("upgrade", {"settings": {"shards": 16}})
    assert {name for name, pod in release.pods().items() if pod != before[name]} == {"watcher", "control", "metrics"}
