"""Secure connections, each against a real TLS listener that demands a client certificate."""

import json

import pytest

from bcs_sync.api.errors import TargetError
from bcs_sync.api.gate import WriteGate
from bcs_sync.fleet.resolving import resolve
from bcs_sync.local.servers import free_port
from bcs_sync.net.server import Response
from bcs_sync.settings.whole import Settings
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
    client = StorageClient(settings.storage, resolve(settings).installation.site, settings.clusters[0])
    [verdict] = client.write_all({"secret/shop/web": b"{}"}, WriteGate(1), watch_copy=False).values()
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


@pytest.fixture(scope="module")
def secure(module_fleet):
    """A fleet whose every link is mutual TLS, with an encrypted key."""
    fleet, ours = module_fleet, Certificates(module_fleet.folder / "ours")
    fleet.storage.stop()
    fleet.storage, netservice = FakeStorage(ours.server_context()), FakeNetservice(ours.server_context())
    redis, zookeeper = SecureRedis(fleet.folder / "r", ours), SecureZooKeeper(fleet.folder / "z", ours)
    redis.start()
    zookeeper.start()
    mesos = fleet.add_cluster(zookeeper, targets=["storage"])
    mesos.settings["zookeeper"] = f"127.0.0.1:{zookeeper.secure_port}{mesos.root}"
    mesos.launch("shop", "web", 2)
    registration = json.dumps(netservice.registration()).encode()
    mesos.client.create("/bcs/services/endpoints/netservice/n", registration, sequence=True, makepath=True)
    fleet.settings |= {
        "redis": f"rediss://sync:hunter2@127.0.0.1:{redis.secure_port}/0",
        "redis_tls": ours.table,
        "zookeeper_tls": ours.table,
        "storage": {"urls": [fleet.storage.url], "tls": ours.table},
    }
    fleet.start("up")
    fleet.settle()
    yield fleet
    for running in (fleet, redis, zookeeper, netservice):
        running.stop()


def test_a_whole_fleet_works_over_mutual_tls(secure):
    [mesos] = secure.clusters
    becomes(lambda: (len(mesos.stored()), len(mesos.stored("IPPoolStatic"))), (2, 1))
    secure.run("reconcile")
    becomes(secure.problems, "")
    assert "hunter" not in secure.log()


@pytest.mark.parametrize("report", ["stats", "conf"])
def test_celery_does_not_show_the_password_of_the_key(secure, report):
    shown = secure.run("-A", "workers", "inspect", "--timeout", "3", report, program="celery").stdout
    assert "ssl_password" in shown
    assert "hunter2" not in shown


def shown_with(fleet, command, **wrong):
    """Checks that it shows no password."""
    right, fleet.settings = fleet.settings, fleet.settings | wrong
    try:
        done = fleet.run(command, expect=None)
    finally:
        fleet.settings = right
    assert "hunter" not in done.stdout + done.stderr + fleet.log()
    return done.stdout + done.stderr


each_link = pytest.mark.parametrize(("command", "table"), [("status", "redis_tls"), ("diff", "zookeeper_tls")])


@each_link
def test_a_server_of_an_unknown_authority_is_refused(secure, strangers, command, table):
    wrong = secure.settings[table] | {"ca_file": strangers.table["ca_file"]}
    assert "has a certificate that we refuse" in shown_with(secure, command, **{table: wrong})


@each_link
def test_a_client_certificate_that_is_refused_is_named(secure, strangers, command, table):
    wrong = strangers.table | {"ca_file": secure.settings[table]["ca_file"]}
    assert "refused our certificate" in shown_with(secure, command, **{table: wrong})


def test_a_wrong_redis_password_is_named(secure):
    wrong = secure.settings["redis"].replace("hunter2", "hunter3")
    assert "refused the password" in shown_with(secure, "status", redis=wrong)


@pytest.mark.parametrize(
    ("password", "words"),
    [("hunter3", "this password does not open"), (None, "is encrypted, so its password is required")],
    ids=["wrong", "missing"],
)
def test_a_key_that_cannot_be_opened_is_named(secure, password, words):
    wrong = secure.settings["zookeeper_tls"] | {"key_password": password}
    assert words in shown_with(secure, "diff", zookeeper_tls=wrong)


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
