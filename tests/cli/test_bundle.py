"""A marker in every sort of secret of the settings, looked for in the bundle. test_secrecy.py has those of objects."""

import json

import pytest

from bcs_sync.api import Table
from bcs_sync.database.probing import probe
from bcs_sync.report.bundle import MaskedSettings, scrubbed
from bcs_sync.settings.whole import Settings

MARKER = "zq7marker"
NOWHERE = "127.0.0.1:1"


@pytest.fixture
def planted(fleet):
    """Nothing that it names answers."""
    (fleet.folder / "token").write_text(f"{MARKER}-file")
    (fleet.folder / "prod.yaml").write_text(f"users: [{{name: a, user: {{token: {MARKER}-kube}}}}]")
    tls = {"key_password": f"{MARKER}-key"}
    fleet.settings = {
        "redis": f"sentinel://user:{MARKER}-@redis@{NOWHERE}/0",
        "redis_sentinel": {"password": f"{MARKER}-sentinel"},
        "ledger": f"redis+cluster://:{MARKER}-ledger@{NOWHERE}",
        "former_ledger": f"redis://:{MARKER}-former@{NOWHERE}",
        "zookeeper_auth": f"u:{MARKER}-site",
        "defaults": {"zookeeper_auth": f"u:{MARKER}-default", "zookeeper_tls": tls},
        "clusters": [
            {"id": "BCS-MESOS-10001", "zookeeper": NOWHERE, "zookeeper_auth": f"u:{MARKER}-own"},
            {"id": "BCS-K8S-40001", "source": "kubernetes", "kubeconfig": "prod.yaml"},
            {"id": "BCS-K8S-40002", "source": "kubernetes"},
        ],
        "storage": {"urls": [f"https://{NOWHERE}"], "token_file": "token", "tls": tls},
        "cmdb": {"url": f"http://{NOWHERE}", "api": "kube", "app_code": "sync"},
        "dns": {"etcd": [f"http://{NOWHERE}"], "user": "dns", "password": f"{MARKER}-etcd"},
        "paas": {"url": f"http://{NOWHERE}", "environment": "prod", "app_code": "a", "app_secret": f"{MARKER}-paas"},
        "cluster_manager": {"url": f"http://{NOWHERE}", "token": f"{MARKER}-gateway"},
        "history": {"url": f"postgresql://u:{MARKER}-pg@{NOWHERE}/db?sslpassword={MARKER}-ssl"},
        "flower": {"basic_auth": f"ops:{MARKER}-flower", "read_only_auth": f"view:{MARKER}-viewer"},
    }
    return fleet


def bundle_of(fleet):
    done = fleet.run("bundle", "-", BCS_SYNC_CMDB__APP_SECRET=f"{MARKER}-variable")
    assert MARKER not in done.stdout + done.stderr
    return json.loads(done.stdout)


def test_it_has_the_settings_without_their_secrets_while_all_is_down(planted):
    found = bundle_of(planted)
    assert "some settings" not in found["missing"], found["missing"]["some settings"]
    assert found["settings"]["cmdb"] == planted.settings["cmdb"] | {"app_secret": "(hidden)"}
    assert found["versions"]["packages"]["celery"]
    assert "redis" in found["missing"]


@pytest.mark.parametrize("slip", [{"tokn": MARKER}, {"urls": [f"http://u:{MARKER}@host"]}, {"timeout": MARKER}])
def test_broken_settings_give_their_error_but_not_the_value(planted, slip):
    planted.settings["storage"] |= slip
    assert "storage" in bundle_of(planted)["missing"]["some settings"]


def test_the_file_is_its_owners_alone_and_is_never_overwritten(fleet):
    fleet.add_cluster()
    probe(Settings(state_dir=fleet.folder / ".bcs-sync").database)  # or the audit log would be missing
    path = fleet.folder / json.loads(fleet.run("bundle", "--json").stdout)["path"]
    assert (path.stat().st_mode & 0o777, json.loads(path.read_text())["missing"]) == (0o600, {})
    assert "exists already" in fleet.run("bundle", path.name, expect=2).stderr


def test_an_operators_reason_is_left_out(fleet):
    fleet.add_cluster()
    fleet.run("pause", "--target", "cmdb", "--reason", f"the password is now {MARKER}")
    assert [each["action"] for each in bundle_of(fleet)["audit"]] == ["pause"]


def test_no_text_of_a_plugins_table_is_shown():
    class Webhook(Table):
        url: str
        headers: dict[str, str]
        retries: int

    table = Webhook(url=f"https://host/{MARKER}", headers={MARKER: MARKER}, retries=3)
    shown = MaskedSettings(Settings().model_copy(update={"webhook": table})).json
    assert shown["webhook"] == {"url": "(hidden)", "headers": "(hidden)", "retries": 3}


def test_a_password_that_a_server_quotes_is_taken_out():
    parts = {"failed": [{"error": f"no login with {MARKER}/1 here"}]}
    assert scrubbed(parts, [f"redis://user:{MARKER}%2F1@host"]) == {
        "failed": [{"error": "no login with (hidden) here"}]
    }
