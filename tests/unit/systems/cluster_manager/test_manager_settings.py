import pytest

from bcs_sync.errors import SettingsError
from bcs_sync.settings.idle import idle_settings
from bcs_sync.settings.loading import load_settings

MANAGER = '[cluster_manager]\nurl = "https://gateway"\ntoken = "marker"\n'
TABLE = '[[clusters]]\nid = "BCS-K8S-40001"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, **variables):
        (tmp_path / "bcs-sync.toml").write_text(text)
        return load_settings(tmp_path / "bcs-sync.toml", variables)

    return load


@pytest.mark.parametrize("tail", ["/", "/bcsapi/v4/", "/bcsapi/v4/clustermanager/v1"])
def test_the_url_may_have_the_prefix_of_the_services(load, tail):
    assert load(MANAGER.replace("//gateway", f"//gateway{tail}")).cluster_manager.url == "https://gateway"


def test_a_missing_token_is_named(load):
    with pytest.raises(SettingsError, match=r"cluster_manager\.token: this key is required"):
        load(MANAGER.replace('token = "marker"', "") + TABLE)


def test_the_token_may_come_from_a_variable_and_is_not_shown(load):
    settings = load(MANAGER + TABLE, BCS_SYNC_CLUSTER_MANAGER__TOKEN="other-marker")
    assert settings.clusters[0].gateway.token.get_secret_value() == "other-marker"
    assert "marker" not in repr(settings) + settings.clusters[0].model_dump_json()


@pytest.mark.parametrize("keys", ["", 'source = " Kubernetes"'])
@pytest.mark.parametrize("more", ["", 'exclude = ["*-40001"]\n'])
def test_a_table_without_a_kubeconfig_is_read_through_the_gateway(load, keys, more):
    [cluster] = load(MANAGER + more + TABLE + keys).clusters
    assert (cluster.source, cluster.gateway.url) == ("kubernetes", "https://gateway")


@pytest.mark.parametrize(
    "keys",
    ['source = "kubernetes"\nkubeconfig = "a.yaml"', 'source = "kubernetes"\ngateway = false', 'zookeeper = "zk"'],
)
def test_a_table_with_its_own_way_keeps_it(load, keys):
    assert load(MANAGER + TABLE + keys).clusters[0].gateway is None


def test_a_gateway_cannot_be_given_by_hand(load):
    with pytest.raises(SettingsError, match=r"clusters\[0\]\.gateway: expected false"):
        load(TABLE + 'source = "kubernetes"\ngateway = "https://gateway"')


@pytest.mark.parametrize(("keys", "expected"), [("", True), ("dry_run = false", False)])
def test_a_table_takes_the_providers_dry_run_unless_it_has_its_own(load, keys, expected):
    assert load(MANAGER + "dry_run = true\n" + TABLE + keys).clusters[0].dry_run is expected


def test_a_rotated_token_file_leaves_the_clusters_as_they_are(load, tmp_path):
    text, versions = MANAGER.replace('token = "marker"', 'token_file = "token"') + TABLE, []
    for token in ("first", "\ufeffsecond\r\n"):
        (tmp_path / "token").write_text(token)
        versions.append(load(text))
    assert versions[1].cluster_manager.token.get_secret_value() == "second"
    assert versions[0].clusters == versions[1].clusters


@pytest.mark.parametrize(
    ("text", "idle"),
    [
        (MANAGER + TABLE + '[defaults]\nsource = "kubernetes"\nextra_kinds = ["Ingress"]', []),
        (MANAGER + '[defaults]\nkubeconfig = "a.yaml"', ["defaults.kubeconfig"]),
        (MANAGER + '[defaults]\nsource = "storage"', ["defaults.source"]),
        (MANAGER + '[defaults]\nzookeeper = "zk"', ["defaults.zookeeper"]),
        (MANAGER + '[dns]\netcd = ["http://etcd:2379"]\n[storage]\nurls = ["http://storage"]', ["dns"]),
        (MANAGER.replace("https", "http") + "tls = { check_hostname = false }", ["cluster_manager.tls"]),
        (MANAGER + "include = []", ["cluster_manager"]),
        (TABLE + 'source = "kubernetes"\ngateway = false', ["clusters[0].gateway"]),
    ],
)
def test_idle_settings_are_named(load, text, idle):
    assert [each.values["place"] for each in idle_settings(load(text))] == idle
