"""Damaged ZooKeeper nodes and upstream files give a result or a plain refusal, never a crash.

For a long run: FUZZ_ROUNDS=1000000 pytest --timeout=0 tests/unit/systems/test_fuzzing.py
"""

import json
import os
import random
import tomllib
from collections import Counter

import pytest

from bcs_sync.api.errors import Unconvertible
from bcs_sync.cli.upstream.importing import import_files
from bcs_sync.errors import SettingsError
from bcs_sync.fleet.targets import open_target
from bcs_sync.model.findings import Finding
from bcs_sync.net.registry import Member, parse_info
from bcs_sync.settings.loading import validate
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.handover.elections import describe_member, has_died_here
from bcs_sync.systems.mesos.exports import ExportDeriver
from tests.support.dns import endpoint
from tests.support.routes import route_of
from tests.support.upstream import COREFILE, FILTER, K8S_WATCH, KUBE_SYNC, SYNC, WATCH, watcher_file
from tests.support.values import SAMPLES

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 400))
ODD_VALUES = [
    *(None, True, 0, -1, 1.5, 1e308, 2**31, 2**63, -(2**63), 2**64, 10**400, 253402300800, -62135596801),
    *("", " ", "\0", "\ud800", "a\nb", "\x1b[2J", "²", "İ", "٣", "a" * 300, "9" * 5000, "..", "a/b", ",", ";", "~x"),
    *("[", "::", "[::1]:1", "http://[", "http://a:٣", "{", "null", '{"Resource": {"Cpus": 1e308}}', "nan", "1e999"),
    *("0000-00-00T00:00:00Z", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00+23:59", "host", "ClusterIP"),
    *([], {}, [None], [[]], [{}], [""], {"": None}, {"a": {"a": []}}),
]
ODD_BYTES = [
    b"",
    b"\0",
    b"\xff",
    b"\r\n",
    b"\\",
    b'"',
    b"'",
    b"#",
    b"{",
    b"}",
    b"[" * 2000,
    b"\\ud800",
    b"NaN",
    b"1e999",
]


def with_odd_value(value, chance):
    if not value or not isinstance(value, dict | list) or chance.random() < 0.1:
        return chance.choice(ODD_VALUES)
    copy = value.copy()
    step = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.1:
        del copy[step]
    else:
        copy[step] = with_odd_value(value[step], chance)
    return copy


def damaged(sample, chance):
    if isinstance(sample, bytes):
        words = sample.split(b" ")
        words[chance.randrange(len(words))] = str(chance.choice(ODD_VALUES)).encode(errors="replace")
        content = b" ".join(words)
    else:
        for _ in range(chance.randint(1, 3)):
            sample = with_odd_value(sample, chance)
        content = json.dumps(sample).encode()
    if chance.random() < 0.2:
        at = chance.randint(0, len(content))
        content = content[:at] + chance.choice(ODD_BYTES) + content[at + chance.randrange(4) :]
    return content


def converters():
    """Each with the kinds that it reads."""
    for target, api, context in (
        ("storage", "pods", b""),
        ("dns", "pods", b""),
        ("cmdb", "pods", b'[3, [["bkbcs", "bkbcs", 59]]]'),
        ("cmdb", "kube", b'{"businesses": {}}'),
    ):
        url = "http://127.0.0.1:1"
        tables = {"storage": {"urls": url}, "dns": {"etcd": url}, "cmdb": {"url": url, "api": api}}
        settings = Settings(clusters=[{"id": "C", "zookeeper": "z", "biz_id": 3}], timezone="Asia/Shanghai", **tables)
        opened = open_target(route_of(settings, target))
        yield opened.converter(context), opened.kinds


def test_no_node_of_the_scheduler_crashes_the_watcher_or_a_target():
    chance, every, outcomes, exports = random.Random(1), list(converters()), Counter(), ExportDeriver()
    vip = {"type": "ClusterIP", "clusterIP": ["10.0.0.1", "a.b"]}
    samples = [
        *SAMPLES.items(),
        ("endpoint", endpoint("shop", "web", ["10.0.0.1"])),
        ("service", SAMPLES["service"] | {"spec": SAMPLES["service"]["spec"] | vip}),
    ]
    for _ in range(ROUNDS):
        kind, sample = chance.choice(samples)
        changes = [(f"{kind}/shop/web", damaged(sample, chance))]
        exports.feed(changes)
        for key, content in changes + exports.take(everything=False):
            for convert, kinds in every:
                if content is not None and key.partition("/")[0] in kinds:
                    try:
                        outcomes["converted"] += convert(key, content).body is not None
                    except Unconvertible as error:
                        outcomes["refused"] += 1
                        reason = str(error)
                    else:
                        reason = ""
                    assert "please report this" not in reason, content
    assert min(outcomes["converted"], outcomes["refused"]) > ROUNDS / 10


def test_no_registration_crashes_an_election_or_a_lookup():
    chance, urls = random.Random(2), set()
    sample = {"ip": "10.0.0.1", "port": 80, "scheme": "http", "hostname": "old", "version": "1.21", "pid": 1}
    for _ in range(ROUNDS):
        member = Member("node", parse_info(damaged(sample, chance)), is_own=False)
        assert str(describe_member(member)).isprintable()
        assert not has_died_here(member)
        urls.add(member.url())
    assert {None, "http://10.0.0.1:80"} <= urls
    assert Settings(storage={"urls": sorted(urls - {None})}).storage.urls == sorted(urls - {None})


def test_a_deep_registration_counts_as_a_rival():
    content = b'{"ip": "10.0.0.1", "version": ' + b"[" * 1020 + b"]" * 1020 + b"}"
    assert describe_member(Member("node", parse_info(content), is_own=False)) == Finding("upstream-on", host="10.0.0.1")


FILES = [
    COREFILE,
    WATCH | {"address": "10.0.0.1", "metric_port": 1, "bcs_zookeeper": "z", "etcdRegistry": {"etcd_feature": False}},
    WATCH | {"ca_file": "ca", "server_cert_file": "a", "store_driver": "zookeeper", "log_dir": "logs"},
    SYNC | {"zk": "z", "cmdb_user": "u", "paas_app_code": "c", "paas_app_secret": "s", "full_sync_interval": 60},
    {"clusterid": "BCS-MESOS-10001", "cluster_zookeeper": "zk1:2181", "cadvisor_port": 8080},
    K8S_WATCH | {"k8s": {"kubeconfig": "own"}},
    KUBE_SYNC | {"synchronizer": {"bkBizID": 1, "hostID": 2, "customResourceTypes": {"BCS-K8S-1": ["App"]}}},
    FILTER,
]


def test_upstreams_files_become_settings_that_load_or_are_refused_by_name(tmp_path, capsys):
    chance, file, imported = random.Random(3), tmp_path / "upstream", 0
    (watcher := tmp_path / "watcher").write_text(json.dumps(watcher_file(filterConfigPath="upstream")))
    (tmp_path / "filter.json").write_text(json.dumps(FILTER))
    for secret in ("bcs-token", "cmdb-app-secret"):
        (tmp_path / secret).write_text("made-up")
    for _ in range(ROUNDS):
        file.write_bytes(content := damaged(sample := chance.choice(FILES), chance))
        try:
            import_files([watcher if sample is FILTER else file])
        except SettingsError as error:
            refusal = str(error)
        else:
            refusal, imported = "", imported + 1
            tables = tomllib.loads(capsys.readouterr().out)
            for table in ("storage", "cluster_manager"):
                tables.get(table, {}).pop("tls", None)  # its files are on another machine
            validate(tables, file, {}, origin=repr(content))
        assert all(line.startswith(str(file)) and line.isprintable() for line in refusal.splitlines()), content
    assert ROUNDS / 20 < imported < ROUNDS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"a":' * 100_000, "nested too deeply"),
        (b" " * (2 << 20), "at most 1 MiB"),
        (b"\n" * 1_000_000 + b"x", "expected a JSON object"),
        (b"bcsscheduler " + b"a" * 1_000_000, "line 1 is longer than"),
        (json.dumps(WATCH | {f"key{number}": 1 for number in range(50_000)}).encode(), "50,003 keys, and the limit"),
    ],
    ids=["deep", "huge", "blank lines", "long line", "many keys"],
)
def test_a_file_past_a_limit_is_refused_by_name(tmp_path, content, message):
    (tmp_path / "upstream").write_bytes(content)
    with pytest.raises(SettingsError, match=f"upstream: .*{message}"):
        import_files([tmp_path / "upstream"])
