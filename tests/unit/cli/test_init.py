"""`init --kubeconfig`: which clusters a kubeconfig gives, and under which ids."""

import re
import tomllib
from pathlib import Path

import pytest
import yaml

from bcs_sync.cli.init import init
from bcs_sync.errors import SyncError
from bcs_sync.settings.loading import load_settings

SETTINGS = Path("bcs-sync.toml")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def kubeconfig(servers, *, current="", users=None, path="config", **context):
    """`servers` and `users` are by the name of their context."""
    users = {name: (users or {}).get(name, {"token": "token-marker"}) for name in servers}
    config = {
        "current-context": current,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, **context}} for name in servers],
        "clusters": [{"name": name, "cluster": {"server": url}} for name, url in servers.items()],
        "users": [{"name": name, "user": user} for name, user in users.items()],
    }
    Path(path).write_text(yaml.safe_dump(config))
    return Path(path)


def ids_from(file, *contexts):
    init(SETTINGS, file, contexts)
    return {each.context: each.id for each in load_settings(SETTINGS, {}).clusters}


def with_every_example():
    SETTINGS.write_text(re.sub(r"^#(?=\S)", "", SETTINGS.read_text(), flags=re.MULTILINE))
    return load_settings(SETTINGS, {})


@pytest.mark.parametrize(
    ("context", "path", "expected"),
    [
        ("prod", "", "prod"),
        ("kubernetes-admin@kubernetes", "", "kubernetes-admin-kubernetes"),
        ("arn:aws:eks:us-east-1:123456789012:cluster/shop", "", "shop"),
        ("生产集群", "", "cluster"),
        ('a "b"\n[storage]\\1', "", "a-b-storage-1"),
        ("x" * 300, "", "x" * 100),
        ("bcs-k8s-40007", "", "BCS-K8S-40007"),
        ("BCS-K8S-1", "/clusters/BCS-K8S-40001/", "BCS-K8S-40001"),
        ("old", "/tunnels/clusters/bcs-bcs-k8s-40002-aBcD/", "BCS-K8S-40002"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_the_id_comes_from_the_gateways_url_or_else_from_the_name(context, path, expected):
    assert ids_from(kubeconfig({context: f"https://a.invalid{path}"})) == {context: expected}


def test_names_that_give_one_id_are_numbered():
    file = kubeconfig({"a@b": "https://a.invalid", "A:B": "https://b.invalid", "a-b-2": "https://c.invalid"})
    assert list(ids_from(file).values()) == ["a-b", "A-B-2", "a-b-2-2"]


def test_a_name_does_not_take_the_id_that_another_contexts_url_proves():
    file = kubeconfig({"BCS-K8S-1": "https://a.invalid", "b": "https://b.invalid/clusters/BCS-K8S-1"})
    assert ids_from(file)["b"] == "BCS-K8S-1"


@pytest.mark.parametrize(
    "servers",
    [
        ("https://a.invalid", "https://A.invalid:443/"),
        ("https://a.invalid/clusters/BCS-K8S-1", "https://b.invalid/clusters/BCS-K8S-1"),
    ],
)
def test_of_two_contexts_for_one_cluster_the_current_one_serves(servers, capsys):
    assert list(ids_from(kubeconfig(dict(zip("ab", servers, strict=True)), current="b"))) == ["b"]
    assert "'a': it leads to the same cluster as the context 'b'" in capsys.readouterr().err
    assert [each.context for each in with_every_example().clusters[:2]] == ["b", "a"]


def test_contexts_whose_login_plugin_chooses_the_cluster_each_get_a_table(capsys):
    file = Path(__file__).parents[2] / "cases/init-login-chooses-cluster.yaml"
    assert list(ids_from(file)) == ["gate-east", "gate-west", "gate-lab"]
    assert "'gate-west' has the server of 'gate-east', with another login" in capsys.readouterr().err


@pytest.mark.parametrize(
    "other",
    [{"token": "other"}, {"token": "a", "as": "west"}, {"token": "a", "as-groups": ["west"], "as": "a"}],
    ids=str,
)
def test_any_other_login_may_lead_to_another_cluster(other):
    file = kubeconfig(dict.fromkeys("ab", "https://a.invalid"), users={"a": {"token": "a"}, "b": other})
    assert list(ids_from(file)) == ["a", "b"]


@pytest.mark.parametrize(
    "other",
    [
        {"proxy-url": "http://127.0.0.1:1"},
        {"tls-server-name": "west"},
        {"extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"cluster": "west"}}]},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_any_other_way_to_a_server_may_lead_to_another_cluster(other):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "echo", "provideClusterInfo": True}
    file = kubeconfig(dict.fromkeys("ab", "https://a.invalid"), users={name: {"exec": plugin} for name in "ab"})
    config = yaml.safe_load(file.read_text())
    config["clusters"][1]["cluster"] |= other
    file.write_text(yaml.safe_dump(config))
    assert list(ids_from(file)) == ["a", "b"]


def test_two_logins_for_one_cluster_of_the_gateway_give_one_table():
    servers = dict.fromkeys("ab", "https://a.invalid/clusters/BCS-K8S-1")
    assert ids_from(kubeconfig(servers, users={"b": {"token": "other"}})) == {"a": "BCS-K8S-1"}


def test_an_unusable_context_is_left_out_and_its_twin_serves(capsys):
    users = {"a": {"auth-provider": {"name": "gcp"}}}
    file = kubeconfig(dict.fromkeys("ab", "https://a.invalid"), current="a", users=users)
    assert ids_from(file) == {"b": "b"}
    assert "'gcp' is not supported" in capsys.readouterr().err


def test_without_a_usable_context_nothing_is_written(capsys):
    with pytest.raises(SyncError, match="no context that can be used"):
        ids_from(kubeconfig({"a": "https://a.invalid"}, users={"a": {"tokenFile": "gone"}}))
    assert "tokenFile: cannot read" in capsys.readouterr().err
    assert not SETTINGS.exists()


def test_no_login_plugin_is_run():
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [str(Path.cwd() / "ran")]}
    assert ids_from(kubeconfig({"a": "https://a.invalid"}, users={"a": {"exec": plugin}})) == {"a": "a"}
    assert not Path("ran").exists()


def test_contexts_can_be_chosen_and_a_misspelt_one_is_named():
    file = kubeconfig({"staging": "https://a.invalid", "prod": "https://b.invalid"}, current="prod")
    with pytest.raises(SyncError, match=r"no context 'stagin'; did you mean .?staging"):
        ids_from(file, "stagin")
    assert list(ids_from(file, "staging")) == ["staging"]


def test_a_contexts_namespace_is_offered_but_narrows_nothing(capsys):
    ids_from(kubeconfig({"a": "https://a.invalid"}, namespace="shop"))
    assert "only its own namespace" in capsys.readouterr().out
    assert not load_settings(SETTINGS, {}).clusters[0].namespaces
    assert with_every_example().clusters[0].namespaces == ["shop"]


def test_settings_in_another_folder_find_the_kubeconfig_and_the_hint_finds_them(capsys):
    Path("my etc").mkdir()
    init(path := Path("my etc/new.toml"), kubeconfig({"a": "https://a.invalid"}))
    assert load_settings(path, {}).clusters[0].kubeconfig == Path.cwd() / "config"
    assert "bcs-sync diff --config 'my etc/new.toml'" in capsys.readouterr().out


def test_a_kubeconfig_beside_the_settings_moves_with_them():
    ids_from(kubeconfig({"a": "https://a.invalid"}).absolute())
    assert tomllib.loads(SETTINGS.read_text())["clusters"][0]["kubeconfig"] == "config"


def test_existing_settings_stay_and_the_new_ones_can_be_printed(capsys):
    SETTINGS.write_text("mine")
    with pytest.raises(SyncError, match="exists, and is left as it is"):
        init(SETTINGS, file := kubeconfig({"a": "https://a.invalid"}))
    assert SETTINGS.read_text() == "mine"
    init(Path("-"), file)
    assert tomllib.loads(capsys.readouterr().out)["clusters"][0]["kubeconfig"] == str(file.absolute())


def test_the_settings_have_no_target_and_no_secret():
    ids_from(kubeconfig({"a": "https://a.invalid"}))
    assert load_settings(SETTINGS, {}).uses_embedded_store
    assert "token-marker" not in SETTINGS.read_text()


def test_a_target_in_the_environment_makes_it_a_dry_run(monkeypatch):
    monkeypatch.setenv("BCS_SYNC_STORAGE__URLS", "http://storage.invalid")
    ids_from(kubeconfig({"a": "https://a.invalid"}))
    assert load_settings(SETTINGS, {}).clusters[0].dry_run


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gone", "No such file"), ("a:b", "takes one file"), ("/dev/null", "no regular file"), ("empty", "no contexts")],
)
def test_what_is_no_kubeconfig_is_named(name, cause):
    Path("empty").write_text("kind: Config")
    with pytest.raises(SyncError, match=cause):
        ids_from(Path(name))
