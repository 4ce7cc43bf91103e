import pytest

from bcs_sync import private_folder
from bcs_sync.errors import SettingsError, SyncError
from bcs_sync.fleet.resolving import resolve
from bcs_sync.settings.loading import load_settings

CLUSTER = '[[clusters]]\nid = "BCS-MESOS-10001"\nzookeeper = "zk1:2181,zk2:2181/blueking"\nbiz_id = 3\n'
TARGETS = '[storage]\nurls = ["http://storage:50024"]\n[cmdb]\nurl = "http://cmdb:8080"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, **environ):
        (tmp_path / "s.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(tmp_path / "s.toml", environ)

    return load


def test_defaults(load, tmp_path):
    settings = load(CLUSTER + TARGETS)
    assert (settings.reconcile_interval, settings.shards, settings.timezone) == (300, 8, "UTC")
    assert (settings.guard.max_count, settings.guard.max_percent, settings.cmdb.topology_interval) == (10, 30, 100)
    assert settings.flower.listen == ("127.0.0.1", 5555)
    assert settings.state_dir == tmp_path / ".bcs-sync"


@pytest.mark.parametrize(
    ("cluster", "tables", "targets"),
    [
        (CLUSTER, TARGETS, ["storage", "cmdb"]),
        (CLUSTER + 'targets = ["cmdb"]\n', TARGETS, ["cmdb"]),
        (CLUSTER.replace("biz_id = 3\n", ""), TARGETS, ["storage"]),
        (CLUSTER, '[cmdb]\nurl = "http://cmdb"\n', ["cmdb"]),
        (CLUSTER, "", ["storage"]),
        (CLUSTER + 'source = "storage"\n', TARGETS, ["cmdb"]),
    ],
)
def test_a_clusters_targets(load, cluster, tables, targets):
    settings = load(cluster + tables)
    assert [route.name for route in resolve(settings).select()] == targets
    assert settings.uses_embedded_store == (not tables)


def test_a_file_as_people_save_and_type_it_equals_a_clean_one(load):
    untidy = (
        '\ufeffTimezone = " asia/shanghai "\r\n[[Clusters]]\r\nID = " BCS-MESOS-10001 "\r\nsource = "ZooKeeper"\r\n'
        'zookeeper = "zk1, zk2:2181/blueking/ "\r\nbiz-id = "3"\r\n'
        '[STORAGE]\r\nurls = " HTTP://storage:50024/"\r\n[cmdb]\r\nurl = "http://cmdb:8080/"\r\napi = "Kube"\r\n'
    )
    assert load(untidy) == load('timezone = "Asia/Shanghai"\n' + CLUSTER + TARGETS)


def test_the_environment_beats_the_file(load):
    settings = load(
        CLUSTER + TARGETS,
        BCS_SYNC_SHARDS="2",
        BCS_SYNC_CMDB__USER="sync",
        BCS_SYNC_STORAGE__URLS="http://a, http://b",
        BCS_SYNC_CLUSTERS__0__ZOOKEEPER_AUTH="user:pw",
        BCS_SYNC_CLUSTERS__1__ID="B",
        BCS_SYNC_CLUSTERS__1__ZOOKEEPER="zk3",
        BCS_SYNC_SERVICE_HOST="set by Kubernetes",
    )
    assert (settings.shards, settings.cmdb.user, settings.cmdb.url) == (2, "sync", "http://cmdb:8080")
    assert settings.storage.urls == ["http://a", "http://b"]
    assert settings.clusters[0].zookeeper_auth.get_secret_value() == "user:pw"
    assert [cluster.id for cluster in settings.clusters] == ["BCS-MESOS-10001", "B"]


def test_the_environment_alone_is_enough(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environ = {
        "BCS_SYNC_CLUSTERS": '[{"id": "A", "zookeeper": "zk"}]',
        "BCS_SYNC_CLUSTERS__0__DRY_RUN": "true",
        "BCS_SYNC_STORAGE": '{"urls": ["http://a"]}',
    }
    settings = load_settings(environ=environ)
    assert (settings.clusters[0].id, settings.clusters[0].dry_run, settings.storage.urls) == ("A", True, ["http://a"])


def test_the_file_is_found_by_argument_then_variable_then_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for shards, name in enumerate(("argument", "variable", "bcs-sync.toml"), start=1):
        (tmp_path / name).write_text(f"shards = {shards}")
    variable = {"BCS_SYNC_CONFIG": "variable"}
    found = [load_settings("argument", variable), load_settings(None, variable), load_settings(None, {})]
    assert [settings.shards for settings in found] == [1, 2, 3]
    with pytest.raises(SettingsError, match="absent: No such file"):
        load_settings("absent", {})


def test_a_secret_can_come_from_a_file_beside_the_settings(load, tmp_path):
    (tmp_path / "login").write_bytes(b"\xef\xbb\xbfuser:hunter2\r\n")
    settings = load(CLUSTER + 'zookeeper_auth_file = "login"\n')
    assert settings.clusters[0].zookeeper_auth.get_secret_value() == "user:hunter2"
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("shards = 0", "shards: should be greater than or equal to 1"),
        ("shards = true", "shards: expected a number"),
        ("reconcile_interval = nan", "reconcile_interval: should be a finite number"),
        ("shard = 4", "unknown key 'shard'; did you mean shards?"),
        ("shards = 4\nSHARDS = 5", "shards is given twice"),
        ("shards = ", "Invalid value (at end of document)"),
        ('timezone = "Mars/Olympus"', "timezone: 'Mars/Olympus' is not a time zone"),
        ('redis = "redis://:hunter2@host:port"', "redis: expected a URL such as redis://host:port"),
        ('redis = "redis://:hunter2@host/zero"', "redis: only a database number"),
        ('redis = "unix:///run/redis.sock"', "redis: a Unix socket cannot be used"),
        ('redis = "redis://:hunter2@a..b"', "redis: a part of the host's name is empty"),
        ('[storage]\nurls = "http://a..b"', "storage.urls[0]: a part of the host's name is empty"),
        ('[clusters]\nid = "A"', "clusters: expected a list, written as [[clusters]]"),
        ('[[clusters]]\nid = "A"', "clusters[0]: zookeeper: this key is required"),
        ('[[clusters]]\nid = "a/b"\nzookeeper = "zk"', "clusters[0].id: expected up to 128 letters"),
        ('[[clusters]]\nid = "A"\nzookeeper = "zk:99999"', "clusters[0].zookeeper: expected host:port"),
        (CLUSTER + CLUSTER, "clusters[1].id: BCS-MESOS-10001 is already the id of clusters[0]"),
        (CLUSTER + 'source = "etcd"', "is unknown; expected one of kubernetes, storage, zookeeper"),
        (CLUSTER + 'type = "k8s"', "only a Mesos cluster can have"),
        (CLUSTER + 'source = "storage"', "clusters[0].source: storage cannot be found"),
        (CLUSTER + 'source = "storage"\ntargets = ["storage"]\n' + TARGETS, "never writes to it"),
        ('[[clusters]]\nid = "A"\nsource = "storage"', "type: the id does not tell"),
        ('[paas]\nurl = "http://paas"\nenvironment = "prod"', "there is no [cmdb] table"),
        ('[storage.tls]\nca_file = "~nobody-at-all/ca"', "storage.tls: ca_file: cannot read"),
        ('[storage.tls]\nca_file = "s.toml"', "holds no PEM certificate"),
        ('[storage.tls]\ncert_file = "s.toml"', "give both cert_file and key_file"),
        ('redis = "redis+cluster://:hunter2@a"', "redis: Celery's broker cannot be a Redis Cluster; give this URL as"),
        ('ledger = "redis://:hunter2@a,b"', "ledger: a Redis Cluster is written as redis+cluster://"),
        ('ledger = "redis+cluster://:hunter2@a/1"', "ledger: nothing may follow the nodes"),
        ('ledger = "redis+cluster://a:hunter2"', "ledger: expected redis+cluster://"),
        ('ledger = "redis+cluster://"', "ledger: expected redis+cluster://"),
        ('ledger = "lost"', "ledger: expected a URL"),
        ('ledger = "redis+cluster://a"\n[ledger_tls]', "ledger_tls: this needs a `ledger` that starts with rediss://"),
        ("[ledger_sentinel]", "ledger_sentinel: this needs a `ledger` that starts with sentinel://"),
        ("[redis_tls]", "redis_tls: this needs a `redis` that starts with rediss://"),
        ("[redis_sentinel]", "redis_sentinel: this needs a `redis` that starts with sentinel://"),
        ('redis = "sentinel://:hunter2@a,b/zero"', "redis: expected sentinel://[:password@]host:port,host:port/0"),
        ("[storage]\nmax_writes_per_second = 0", "storage.max_writes_per_second: should be greater than or equal to 1"),
        (CLUSTER + "shards = 4", "clusters[0]: shards belongs at the top of the file"),
        (CLUSTER + 'zookeeper_auth = "hunter2"', "clusters[0].zookeeper_auth: expected user:password"),
        (CLUSTER + 'zookeeper_auth_file = "absent"', "clusters[0]: zookeeper_auth_file: cannot read"),
        (CLUSTER + 'targets = ["cmdb"]', "clusters[0].targets: names cmdb, but there is no [cmdb] table"),
        (CLUSTER.replace("biz_id = 3", 'targets = ["cmdb"]') + TARGETS, "the cluster has no biz_id"),
        ("[storage]\nurls = []", "storage.urls: the list cannot be empty"),
        ('[storage]\nurls = ["storage:50024"]', "storage.urls[0]: expected a URL such as http://host:port"),
        ('[storage]\nurls = ["http://me:hunter2@storage"]', "storage.urls[0]: the URL cannot hold a login"),
        ('[cmdb]\nurl = "http://cmdb"\nuser = "a\\r\\nb"', "cmdb.user: expected one line of text"),
        ('[flower]\nlisten = "localhost"', "flower.listen: expected host:port"),
        ("shards = 4".encode("utf-16"), "byte 0 is not UTF-8"),
        pytest.param("#" * (2 << 20), "at most 1 MiB", id="huge"),
        pytest.param("a = " + "[" * 9999 + "]" * 9999, "nested too deeply", id="deep"),
    ],
)
def test_a_wrong_setting_gets_one_message_with_its_place_and_cause(load, text, message):
    with pytest.raises(SettingsError) as raised:
        load(text)
    [line] = str(raised.value).splitlines()
    assert "s.toml: " in line
    assert message in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("BCS_SYNC_SHARDS", "many", "shards: should be a valid integer"),
        ("BCS_SYNC_SHARD", "4", "unknown key 'shard'; did you mean shards?"),
        ("BCS_SYNC_CMDB__USR", "me", "cmdb: unknown key 'usr'; did you mean user?"),
        ("BCS_SYNC_CLUSTERS__5__ID", "A", "the settings have no place for this value"),
        ("BCS_SYNC_CLUSTERS", "[{", "not valid JSON"),
    ],
)
def test_a_wrong_variable_is_named(load, variable, value, message):
    with pytest.raises(SettingsError) as raised:
        load(CLUSTER + TARGETS, **{variable: value})
    assert str(raised.value).startswith(f"{variable}: {message}")


def test_an_unknown_cluster_or_target_gets_the_nearest_name(load):
    settings = load(CLUSTER + TARGETS)
    assert [each.pair for each in resolve(settings).select(" bcs-mesos-10001", "CMDB")] == [("BCS-MESOS-10001", "cmdb")]
    with pytest.raises(SyncError, match="did you mean BCS-MESOS-10001"):
        resolve(settings).select("BCS-MESOS-1001")
    with pytest.raises(SyncError, match="did you mean storage"):
        resolve(settings).select(target="storge")


def test_a_state_folder_is_made_private_unless_others_use_it(load, tmp_path):
    (tmp_path / "empty").mkdir(0o755)
    assert private_folder.prepare(load('state_dir = "empty"').state_dir).stat().st_mode & 0o777 == 0o700
    tmp_path.chmod(0o755)
    with pytest.raises(SyncError, match="state_dir: others can read"):
        private_folder.prepare(load('state_dir = "."').state_dir)
    assert tmp_path.stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize("url", ["REDIS://[::1]:7/2/", "valkey://[::1]:7/2", "redis://[::1]:7?db=2"])
def test_the_forms_of_a_redis_url_mean_the_same(load, url):
    assert load(f'redis = "{url}"').redis.get_secret_value() == "redis://[::1]:7/2"


def test_sentinels_are_listed_as_people_type_them(load):
    settings = load('redis = " SENTINEL://:p;w@a , b:26380;c/2/ "')
    assert settings.redis.get_secret_value() == "sentinel://:p;w@a:26379,b:26380,c:26379/2"


def test_a_redis_cluster_is_read_as_people_write_it(load):
    settings = load('ledger = " Valkey+Cluster://u:p,w@a , b:7000;[::1]:7001/0/ "')
    assert settings.ledger.get_secret_value() == "redis+cluster://u:p,w@a:6379,b:7000,[::1]:7001"
