"""The watches that a fleet keeps open at the gateway, against the limit for one address."""

import pytest

from bcs_sync.fleet.presence import Process
from bcs_sync.fleet.resolving import resolve
from bcs_sync.model.objects import Coverage
from bcs_sync.report.gateway_load import gateway_warnings, watches_of
from bcs_sync.report.notes import notes
from bcs_sync.report.observe import Observation
from bcs_sync.report.scope import Scope
from bcs_sync.settings.whole import Settings
from tests.support.routes import reader_spec

MANAGER = {"url": "http://127.0.0.1:1", "token": "text"}


def fleet_of(count, **keys):
    return Settings(cluster_manager=MANAGER, clusters=[{"id": f"BCS-K8S-{n}"} | keys for n in range(count)])


def watchers(*hosts):
    return [Process("watcher", f"{host}:{number}", 8, [], {}) for number, host in enumerate(hosts)]


def warnings(settings, *hosts):
    return list(map(str, gateway_warnings(resolve(settings), {}, watchers(*hosts))))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [({}, 22), ({"kinds": ["Pod"]}, 2), ({"namespaces": ["a", "b"]}, 4 + 2 * 17 + 1), ({"namespaces": ["a*"]}, 22)],
)
def test_a_cluster_has_a_watch_for_each_kind_in_each_named_namespace(keys, expected):
    settings = fleet_of(1, **keys)
    assert watches_of(reader_spec(settings, settings.clusters[0])) == expected


def test_a_found_kind_counts_and_a_forbidden_one_does_not():
    settings = fleet_of(1)
    cluster = settings.clusters[0].with_found_kinds({"GameDeployment": "tkex.tencent.com/v1alpha1"})
    assert watches_of(reader_spec(settings, cluster)) == 23
    assert watches_of(reader_spec(settings, cluster), Coverage(passed_over={"Event": "", "LimitRange": ""})) == 21


@pytest.mark.parametrize(("count", "hosts"), [(45, ""), (45, "a"), (45, "ab"), (90, "abc"), (500, "abcdefghijklm")])
def test_a_fleet_that_can_lose_a_watcher_is_not_warned(count, hosts):
    assert warnings(fleet_of(count), *hosts) == []


@pytest.mark.parametrize(("count", "hosts"), [(46, "ab"), (91, "abc"), (90, "aabc"), (500, "abcdefghijkl")])
def test_a_fleet_that_would_cross_the_limit_without_one_watcher_is_warned(count, hosts):
    [sentence] = warnings(fleet_of(count), *hosts)
    assert f"if one of the {len(hosts)} watchers fails" in sentence


@pytest.mark.parametrize("hosts", ["", "a", "aaa"])
def test_a_fleet_at_one_address_is_told_how_many_it_needs(hosts):
    [sentence] = warnings(fleet_of(500), *hosts)
    assert "500 clusters need 11,000 watches" in sentence
    assert "run watchers at 13 addresses" in sentence


def test_clusters_with_their_own_kubeconfig_do_not_count():
    assert warnings(fleet_of(100, kubeconfig="k.yaml"), "a") == []


def test_status_has_the_warning_also_when_it_is_asked_about_one_cluster():
    seen = Observation(Scope(resolve(fleet_of(46)), cluster="BCS-K8S-1"), processes=watchers("a", "b"))
    assert any("one address has about 1,012" in str(each) for each in notes(seen))


def test_many_namespaces_count_one_by_one_only_for_an_account_of_roles():
    settings = fleet_of(1, namespaces=[f"n{n}" for n in range(60)])
    assert watches_of(reader_spec(settings, settings.clusters[0]), Coverage()) == 22
    [found] = gateway_warnings(resolve(settings), {"BCS-K8S-0": Coverage(passed_over={"Node": ""})}, watchers("a", "b"))
    assert (found.code, found.values["watches"]) == ("gateway-cluster-too-large", 1024)
