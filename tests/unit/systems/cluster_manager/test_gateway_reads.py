"""How a cluster's reader reaches the gateway, and what it says of each refusal."""

import pytest

from bcs_sync.api import SourceLost
from bcs_sync.fleet.sources import read_once
from bcs_sync.net.server import Response
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.kubernetes import client
from tests.support.certificates import Certificates
from tests.support.gateway import REFUSALS, TOKEN, FakeGateway, kubernetes_status
from tests.support.routes import reader_spec

ID = "BCS-K8S-40001"


def trouble(gateway, **table):
    settings = Settings(cluster_manager=gateway.table | table, clusters=[{"id": ID}])
    try:
        coverage = read_once(reader_spec(settings), ["Node"]).coverage
        return str({**coverage.incomplete, **coverage.passed_over}["Node"])
    except SourceLost as error:
        return str(error)


@pytest.mark.parametrize(
    ("status", "step"),
    [
        (400, "check the token"),
        (401, "a grant of GET on this cluster"),
        (403, "admits this address"),
        (404, "check that the URL"),
        (429, "too many requests open"),
        (503, "user-manager"),
    ],
)
def test_the_gateways_own_refusal_is_named_with_a_next_step(gateway, monkeypatch, status, step):
    monkeypatch.setattr(client, "_THROTTLE_PATIENCE_SECONDS", 0)
    gateway.fault = lambda _: REFUSALS[status]
    text = trouble(gateway)
    assert f"{gateway.url}/clusters/{ID} is refused by BCS's gateway with HTTP {status}" in text
    assert step in text


def test_a_missing_tunnel_is_no_missing_grant(gateway):
    assert "no tunnel to this cluster" in trouble(gateway)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (kubernetes_status(403, "Forbidden", "nodes is forbidden"), "Kubernetes forbids reading Node"),
        (kubernetes_status(401, "Unauthorized", "Unauthorized"), "refuses the login that BCS's gateway has for it"),
        (Response(b"Too many requests, please try again later.", 429, {"Retry-After": "60"}), "asked for a pause"),
    ],
)
def test_the_clusters_refusal_is_not_blamed_on_the_gateway(gateway, reply, words):
    gateway.fault = lambda _: reply
    assert words in trouble(gateway)


def test_a_refusal_that_quotes_the_token_does_not_show_it(gateway):
    gateway.fault = lambda _: Response(b'{"message": "%b has expired"}' % TOKEN.encode(), 401)
    assert "((hidden) has expired)" in trouble(gateway)


def test_the_tls_table_serves_the_clusters_too(tmp_path):
    certificates = Certificates(tmp_path / "tls", server_name="gateway.example")
    gateway = FakeGateway(certificates.server_context())
    try:
        assert "check [cluster_manager.tls]" in trouble(gateway, tls=certificates.table)
        assert "no tunnel" in trouble(gateway, tls=certificates.table | {"check_hostname": False})
    finally:
        gateway.stop()
