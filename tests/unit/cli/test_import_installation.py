"""`import` with the files of today's watchers and synchronizer."""

import json
import re
import tomllib
from types import SimpleNamespace

import pytest

from bcs_sync.cli.upstream.importing import import_files
from bcs_sync.errors import SettingsError
from bcs_sync.fleet import providers
from bcs_sync.fleet.resolving import resolve
from bcs_sync.settings.idle import idle_settings
from bcs_sync.settings.loading import load_settings
from tests.support import targets
from tests.support.gateway import SAMPLES, TOKEN
from tests.support.routes import route_of
from tests.support.upstream import FILTER, K8S_WATCH, KUBE_SYNC, SYNC, WATCH, watcher_file

SECRETS = {"BCS_SYNC_CLUSTER_MANAGER__TOKEN": TOKEN, "BCS_SYNC_CMDB__APP_SECRET": "made-up"}
OTHER_FILTER = {"k8sResourceWhiteList": ["apps/v1"], "isFilterManagedFields": True}


def synchronizer(cmdb=None, bcsapi=None, **own):
    """Without certificates, so that its settings load here."""
    keys = {"synchronizer": own, "client": {}, "bcsapi": bcsapi or KUBE_SYNC["bcsapi"]}
    return KUBE_SYNC | keys | {"cmdb": KUBE_SYNC["cmdb"] | (cmdb or {})}


@pytest.fixture
def run_import(tmp_path, capsys):
    """Each file gets a folder. A pair is a watcher's file, and the filter file beside it if it has one."""

    def run(*contents):
        files = []
        for number, content in enumerate(contents):
            content, filters = content if isinstance(content, tuple) else (content, FILTER)
            (folder := tmp_path / str(number)).mkdir(exist_ok=True)
            files.append(folder / "daemon.json")
            files[-1].write_text(json.dumps(content))
            if filters:
                (folder / "filter.json").write_text(json.dumps(filters))
        import_files(files)
        printed = capsys.readouterr()
        (tmp_path / "out.toml").write_text(printed.out)
        tables = tomllib.loads(printed.out)

        def load(environ=SECRETS if "cluster_manager" in tables else {}):
            settings = load_settings(tmp_path / "out.toml", environ)
            assert idle_settings(settings) == []
            return settings

        return SimpleNamespace(tables=tables, text=printed.out + printed.err, notes=printed.err, load=load)

    return run


def test_merged_watchers_select_what_each_does_alone(run_import):
    narrow = watcher_file(3, watch_resource={"namespace": "shop", "label_selectors": {"Pod": "a=b"}})
    watchers = [(watcher_file(1), OTHER_FILTER), (watcher_file(2), FILTER), (narrow, FILTER), (watcher_file(4), FILTER)]
    alone = [run_import(each).load().clusters[0] for each in watchers]
    merged = run_import(*watchers)
    keys = {"exclude": {"kubeconfig", "system_events"}}
    assert [each.model_dump(**keys) for each in merged.load().clusters] == [each.model_dump(**keys) for each in alone]
    assert merged.tables["defaults"]["exclude_namespaces"] == ["kube-system"]
    assert merged.tables["clusters"][3].keys() == {"id", "kubeconfig"}


def test_one_watchers_selector_does_not_narrow_the_listed_clusters(run_import):
    tables = run_import(watcher_file(watch_resource={"label_selectors": {"Pod": "a=b"}}), synchronizer()).tables
    assert ("label_selectors" in tables["defaults"], tables["clusters"][0]["label_selectors"]["Pod"]) == (False, "a=b")


def test_no_two_clusters_are_read_by_one_way_in(run_import):
    shared, own = {"kubeconfig": "/root/.kube/config"}, {"kubeconfig": "/own"}
    ways = [{}, {}, shared, shared, {"master": "http://127.0.0.1:8080"}, own]
    done = run_import(*(watcher_file(number, k8s=each) for number, each in enumerate(ways)))
    names = [each["kubeconfig"] for each in done.tables["clusters"]]
    assert names == [*(f"BCS-K8S-{number}.kubeconfig" for number in range(5)), "/own"]
    assert "write each kubeconfig" in done.notes


def test_a_watcher_that_is_imported_alone_keeps_its_service_account(run_import):
    [cluster] = run_import(watcher_file(k8s={})).load().clusters
    assert (cluster.source, cluster.kubeconfig, cluster.gateway) == ("kubernetes", None, None)


def test_one_named_filter_file_serves_the_watchers_that_lack_theirs(run_import):
    lacking = watcher_file(1, filterConfigPath="/data/bcs/bcs-k8s-watch/filter.json")
    done = run_import((lacking, None), (watcher_file(2), FILTER), (OTHER_FILTER, None))
    assert [each.managed_fields for each in done.load().clusters] == [True, False]


def test_no_secret_is_copied_and_each_is_asked_for(run_import):
    done = run_import(K8S_WATCH, KUBE_SYNC)
    for secret in ("example-passphrase", "example-token", "example-secret", "example-password"):
        assert secret not in done.text
    for key in ("bcs.tls.password", "bcsapi.bearer_token", "cmdb.app_secret", "client.client_crt_pwd"):
        assert f"{key} is left out" in done.notes


def test_the_settings_are_refused_until_the_secrets_are_given(run_import):
    with pytest.raises(SettingsError, match=r"token_file: cannot read .*bcs-token"):
        run_import(synchronizer()).load({})


def test_an_encrypted_app_code_or_user_is_asked_for_too(run_import):
    done = run_import(synchronizer({"app_code": "q83vEjRWeJCrze8SNFZ4kA==", "bk_username": "q83vEjRWeJA="}))
    assert "cmdb.bk_username looks encrypted" in done.notes
    with pytest.raises(SettingsError, match=r"cmdb.user: (.|\n)*cmdb.app_code: "):
        done.load()


def test_every_key_that_is_lost_is_listed(run_import):
    lines = [each for each in run_import(K8S_WATCH, KUBE_SYNC).notes.splitlines() if "not carried over" in each]
    assert {key for line in lines for key in line.partition("over: ")[2].split(", ")} == {
        *("address", "port", "metric_port", "ca_file", "server_cert_file", "server_key_file", "debug_mode"),
        *("log_dir", "alsologtostderr", "v", "default.hostIP", "crdVersionSupport", "apiResourceLists"),
        *("bcs.zk", "bcs.is-external", "bcs.writerQueueLen", "bcs.podQueueNum", "bcslog", "rabbitmq", "cmdb.debug"),
        *("synchronizer.env", "synchronizer.replicas", "bcsapi.project_token", "bcsapi.project_username"),
    }


def test_the_synchronizers_file_gives_the_gateway_and_cmdb(run_import):
    tables = run_import(KUBE_SYNC).tables
    manager, cmdb = tables["cluster_manager"], tables["cmdb"]
    assert (manager["url"], manager["exclude"]) == (
        "https://bcs-api-gateway.example:443",
        ["BCS-K8S-25003", "BCS-K8S-40005"],
    )
    assert (cmdb["api"], cmdb["user"], cmdb["app_code"]) == ("kube", "admin", "example-app")
    assert cmdb["project_annotation"] == "io.tencent.bcs.projectcode"


def test_a_synchronizer_with_tenants_asks_for_their_names(run_import):
    done = run_import(synchronizer(enableMultiTenantMode=True) | {"bkUser": {"appSecret": "hunter2"}})
    assert "name them in cluster_manager.tenants" in done.notes
    assert not re.search("unknown key|hunter2", done.text)
    with pytest.raises(SettingsError, match=r"cluster_manager.tenants"):
        done.load()


def test_a_synchronizer_whose_tenants_are_off_keeps_to_the_default_one(run_import):
    assert run_import(synchronizer(enableMultiTenantMode=False)).load().cmdb.tenant_id == "default"


def listed(settings, gateway):
    gateway.fault = lambda _: targets.answer(**SAMPLES["list_clusters_response"])
    answer = providers.ask("cluster_manager", settings.cluster_manager, providers.Answer())
    return [
        each.cluster
        for name, each in resolve(settings, {"cluster_manager": answer.clusters}).readers.items()
        if name not in resolve(settings).readers
    ]


def test_listed_clusters_get_the_fixed_business_and_host_and_only_upstreams_kinds(run_import, gateway):
    file = synchronizer(bcsapi={"grpc_addr": gateway.url}, bkBizID=9, hostID=5, whiteList="bcs-k8s-40001, ")
    [cluster] = listed(settings := run_import(file).load(), gateway)
    assert (cluster.id, cluster.biz_id, cluster.host_id) == ("BCS-K8S-40001", 9, 5)
    cluster = cluster.with_found_kinds({"GameDeployment": "tkex.tencent.com/v1alpha1"})
    workloads = {"Deployment", "StatefulSet", "DaemonSet", "GameDeployment"}
    assert route_of(settings, "cmdb", cluster).kinds == {"Namespace", "Node", "Pod", *workloads}
    assert not cluster.selects("Pod/kube-system/a")


def test_each_cluster_goes_only_where_a_daemon_sent_it(run_import, gateway):
    file = synchronizer(bcsapi={"grpc_addr": gateway.url}, blackList="BCS-K8S-2", bkBizID=9)
    settings = run_import(
        watcher_file(1), watcher_file(2), WATCH | {"storage_address": "http://127.0.0.1:1"}, file
    ).load()
    assert {each.id: (each.targets, bool(each.gateway)) for each in settings.clusters} == {
        "BCS-MESOS-10001": (["storage"], False),
        "BCS-K8S-1": (["cmdb", "storage"], True),
        "BCS-K8S-2": (["storage"], True),
    }
    others = {each.id: list(resolve(settings).installation.reader(each).targets) for each in listed(settings, gateway)}
    assert others.pop("BCS-K8S-40004") == []  # it is virtual
    assert set(map(tuple, others.values())) == {("cmdb",)}


@pytest.mark.parametrize("key", ["blackList", "whiteList"])
def test_a_list_of_the_synchronizer_is_named_with_its_danger(run_import, key):
    [note] = [each for each in run_import(synchronizer(**{key: "BCS-K8S-2"})).notes.splitlines() if key in each]
    assert re.search("nobody keeps.* current.* 1.31 deletes", note)


def test_the_notes_give_the_order_of_the_hand_over_and_no_list(run_import):
    notes = run_import(watcher_file(), synchronizer()).notes
    assert "stop the synchronizer for all clusters, and then each imported bcs-k8s-watch" in notes
    assert not re.search("blackList|whiteList|shared cluster", notes.replace("WhiteList", ""))


def test_a_watcher_without_the_synchronizer_is_warned_of_shared_clusters(run_import):
    assert "shared cluster" in run_import(watcher_file()).notes


def test_the_synchronizer_alone_does_not_offer_its_selection_for_storage(run_import):
    notes = run_import(synchronizer()).notes
    assert ("defaults.targets" in notes, "import their files too" in notes) == (False, True)


@pytest.mark.parametrize(("skipped", "named"), [([], 2), (["Secret"], 1), (["Secret", "ConfigMap"], 0)])
def test_a_filter_that_sends_contents_is_named(run_import, skipped, named):
    exceptions = [{"groupVersion": "v1", "resourceKinds": ["Node", *skipped]}]
    notes = run_import((watcher_file(), {"k8sResourceWhiteList": ["v1"], "apiResourceException": exceptions})).notes
    assert len(re.findall("(Secrets|ConfigMaps) go to storage with their contents", notes)) == named


def test_the_synchronizer_of_the_pod_api_keeps_that_api(run_import):
    assert run_import(SYNC).tables["cmdb"]["api"] == "pods"


def test_custom_resource_types_become_custom_workloads(run_import):
    kinds = {f"BCS-K8S-{number}": ["ShopApp"] for number in (1, 2, 3)}
    done = run_import(watcher_file(1), synchronizer(customResourceTypes=kinds, blackList="BCS-K8S-3"))
    assert [(each.id, each.extra_kinds, each.custom_workloads) for each in done.load().clusters] == [
        ("BCS-K8S-1", [], ["ShopApp"]),
        ("BCS-K8S-2", ["ShopApp"], ["ShopApp"]),
    ]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ([(watcher_file(), None)], "0/daemon.json: filterConfigPath: there is no 'filter.json'"),
        ([FILTER], "0/daemon.json: no watcher uses this filter file"),
        ([watcher_file(), (watcher_file(), OTHER_FILTER)], "1/daemon.json: .* has BCS-K8S-40001 too"),
        ([watcher_file(), K8S_WATCH], "1/daemon.json: its storage.urls is not that of an earlier file"),
        ([synchronizer(), synchronizer(hostID=1)], "1/daemon.json: its `synchronizer` is not that of an earlier"),
        ([synchronizer(bkBizID=-1)], "0/daemon.json: synchronizer.bkBizID: should be greater"),
        ([synchronizer({"server": "http://cmdb:8080"}), SYNC], "two releases of bcs-bkcmdb-synchronizer"),
    ],
)
def test_what_cannot_be_merged_is_refused_by_name(run_import, contents, message):
    with pytest.raises(SettingsError, match=message):
        run_import(*contents)
