"""Secure connections, each against a real TLS listener that demands a client certificate."""

import json

import pytest

from bcs_sync.api.errors import TargetError
from bcs_sync.api.gate import WriteGate
from bcs_sync.fleet.site import site_of
from bcs_sync.local.servers import free_port
from bcs_sync.net.server import Response
from bcs_sync.settings import Settings
from bcs_sync.systems.storage.client import StorageClient
from tests.support.certificates import Certificates
from tests.support.servers import Redis, ZooKeeper
from tests.support.targets import FakeNetservice, FakeStorage
from tests.support.waiting import becomes


@pytest.fixture
def ours(tmp_path):
    return Certificates(tmp_path / "ours")


@pytest.fixture
def strangers(tmp_path):
    return Certificates(tmp_path / "strangers", server_name="elsewhere.example.com")


def probe(server, **table):
    settings = Settings(clusters=[{"id": "C", "zookeeper": "127.0.0.1"}], storage={"urls": [server.url], **table})
    client = StorageClient(settings.storage, site_of(settings), settings.clusters[0])
    [verdict] = client.write_all({"secret/shop/web": {}}, WriteGate(1), watch_copy=False).values()
    try:
        client.probe("secret")
    except TargetError:
        assert verdict.error, "a write trusts what a read refuses"
        raise
    assert not verdict.error


class SecureRedis(Redis):
    def __init__(self, folder, certificates):
        super().__init__(folder)
        self.secure_port, self._certificates = free_port(), certificates

    def command(self):
        server, authority = str(self._certificates.server_file), self._certificates.table["ca_file"]
        files = ["--tls-cert-file", server, "--tls-key-file", server, "--tls-ca-cert-file", authority]
        return [
            *super().command(),
            "--tls-port",
            str(self.secure_port),
            *files,
            "--user",
            "sync",
            "on",
            ">hunter2",
            "~*",
            "&*",
            "+@all",
        ]


class SecureZooKeeper(ZooKeeper):
    def __init__(self, folder, certificates):
        super().__init__(folder)
        self.secure_port = free_port()
        self.options = {
            "secureClientPortAddress": "127.0.0.1",
            "secureClientPort": self.secure_port,
            "serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
            "ssl.keyStore.location": certificates.server_file,
            "ssl.trustStore.location": certificates.table["ca_file"],
            "ssl.keyStore.type": "PEM",
            "ssl.trustStore.type": "PEM",
        }


def test_a_whole_fleet_over_mutual_tls_with_an_encrypted_key(fleet, tmp_path, ours, strangers, request):
    redis, zookeeper = SecureRedis(tmp_path / "r", ours).start(), SecureZooKeeper(tmp_path / "z", ours).start()
    fleet.storage.stop()
    fleet.storage, netservice = FakeStorage(ours.server_context()), FakeNetservice(ours.server_context())
    for server in (redis, zookeeper, netservice):
        request.addfinalizer(server.stop)
    mesos = fleet.add_cluster(zookeeper, targets=["storage"])
    mesos.settings["zookeeper"] = f"127.0.0.1:{zookeeper.secure_port}{mesos.root}"
    mesos.launch("shop", "web", 2)
    registration = json.dumps(netservice.registration()).encode()
    mesos.client.create("/bcs/services/endpoints/netservice/n", registration, sequence=True, makepath=True)
    right = fleet.settings | {
        "redis": f"rediss://sync:hunter2@127.0.0.1:{redis.secure_port}/0",
        "redis_tls": ours.table,
        "zookeeper_tls": ours.table,
        "storage": {"urls": [fleet.storage.url], "tls": ours.table},
    }
    fleet.settings = right
    fleet.start("up")
    becomes(lambda: (len(mesos.stored()), len(mesos.stored("IPPoolStatic"))), (2, 1))
    fleet.run("reconcile")
    becomes(fleet.problems, "")
    for report in ("stats", "conf"):
        shown = fleet.run("-A", "workers", "inspect", "--timeout", "3", report, program="celery").stdout
        assert "ssl_password" in shown
        assert "hunter2" not in shown
    fleet.stop()

    unknown_client = strangers.table | {"ca_file": ours.table["ca_file"]}
    unknown_server = ours.table | {"ca_file": strangers.table["ca_file"]}
    for command, wrong, words in (
        ("status", {"redis_tls": unknown_server}, "has a certificate that we refuse"),
        ("status", {"redis_tls": unknown_client}, "refused our certificate"),
        ("status", {"redis": right["redis"].replace("hunter2", "hunter3")}, "refused the password"),
        ("diff", {"zookeeper_tls": unknown_server}, "has a certificate that we refuse"),
        ("diff", {"zookeeper_tls": unknown_client}, "refused our certificate"),
        ("diff", {"zookeeper_tls": ours.table | {"key_password": "hunter3"}}, "this password does not open"),
        ("diff", {"zookeeper_tls": ours.table | {"key_password": None}}, "is encrypted, so its password is required"),
    ):
        fleet.settings = right | wrong
        done = fleet.run(command, expect=None)
        assert words in done.stdout + done.stderr
        assert "hunter" not in done.stdout + done.stderr + fleet.log()


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_storage_names_the_certificate_that_was_refused(ours, strangers):
    storage, misnamed = FakeStorage(ours.server_context()), FakeStorage(strangers.server_context())
    for server, tls, words in (
        (storage, None, "has a certificate that we refuse"),
        (storage, {"ca_file": ours.table["ca_file"]}, "refused our certificate"),
        (storage, strangers.table | {"verify": False}, "refused our certificate"),
        (misnamed, strangers.table, "has a certificate that we refuse .*mismatch"),
    ):
        with pytest.raises(TargetError, match=words):
            probe(server, tls=tls)
    probe(misnamed, tls=strangers.table | {"check_hostname": False})
    assert (len(storage.requests), len(misnamed.requests)) == (0, 2)
    storage.stop()
    misnamed.stop()


def test_the_gateway_gets_its_token_and_its_path(ours):
    gateway = FakeStorage(ours.server_context())

    def relay(request):
        if request.headers.get("authorization") != "Bearer hunter2":
            return Response(b"", 401)
        return gateway.application(
            request._replace(path=request.path.replace("/bcsapi/v4/storage/", "/bcsstorage/v1/"))
        )

    gateway.fault = relay
    probe(gateway, tls=ours.table, token="hunter2")
    assert gateway.requests[0].path.startswith("/bcsapi/v4/storage/mesos/dynamic/")
    with pytest.raises(TargetError, match=r"^\S+ refused the token or login \(HTTP 401\)$"):
        probe(gateway, tls=ours.table, token="hunter3")
    gateway.stop()
