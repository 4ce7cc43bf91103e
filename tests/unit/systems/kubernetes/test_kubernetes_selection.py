"""The keys that choose what is synced."""

import pytest
from pydantic import ValidationError

from bcs_sync.model.findings import Finding
from bcs_sync.settings.clusters import ConfiguredCluster
from bcs_sync.settings.idle import idle_patterns, idle_settings
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.kubernetes.labels import checked_selector, matches


def cluster(**keys):
    return ConfiguredCluster(**{"id": "K", "source": "kubernetes"} | keys)


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        *[(each, True) for each in ("tier=web", "tier == web", "zone!=a", "tier in (db, web)", "zone notin (a)")],
        *[(each, True) for each in ("tier", "!zone", "a.io/size>2", " tier=web , a.io/size<4, ", "empty=")],
        *[(each, False) for each in ("tier=db", "tier!=web", "zone in (a)", "!tier", "zone", "tier>1", "tier,zone")],
    ],
)
def test_a_selector_judges_labels(selector, expected):
    assert matches(checked_selector(selector), {"tier": "web", "a.io/size": "3", "empty": ""}) is expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"label_selectors": {"Pod": "tier: web"}}, "'tier: web' is no label selector"),
        ({"label_selectors": {"Pod": "a in (b"}}, "is no label selector"),
        ({"label_selectors": {"Pod": " "}}, "expected a label selector"),
        ({"label_selectors": {"Pod": "a", "pod": "b"}}, "two selectors"),
        ({"kinds": ["Game*.tkex.tencent.com"]}, r"a pattern is \*.group"),
        ({"kinds": ["Service.serving.knative.dev"]}, "cannot be synced beside"),
        ({"kinds": ["Pod"], "exclude_kinds": ["pod"]}, "leaves no kind"),
        ({"kinds": []}, "at least 1"),
        ({"namespaces": ["shop a"]}, "expected a namespace"),
        ({"events": True, "extra_kinds": ["event"]}, "take Event out"),
        ({"source": "storage", "type": "k8s", "extra_kinds": ["*.a.io"]}, 'needs source = "kubernetes"'),
    ],
)
def test_a_selection_that_cannot_work_is_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        cluster(**keys)


def test_kinds_replace_the_usual_ones_and_exclusion_wins():
    chosen = cluster(kinds="pod, Node, Role.rbac.authorization.k8s.io", extra_kinds=["Secret"], exclude_kinds=["node"])
    assert chosen.kubernetes_kinds() == {"Pod": "", "Role": "rbac.authorization.k8s.io", "Secret": None}


def test_a_found_kind_counts_only_while_a_pattern_wants_it():
    found = {"Widget": "a.io/v1", "Gadget": "a.io/v1", "Lamp": "b.io/v1"}
    chosen = cluster(kinds=["*.A.io"], exclude_kinds=["Gadget"]).with_found_kinds(found)
    assert chosen.kubernetes_kinds() == {"Widget": "a.io"}


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        *[(each, True) for each in ("Pod/shop-a/web", "Node//a", "Namespace//shop-a", "Service/shop-test/tmp-1")],
        *[(each, False) for each in ("Pod/bank/web", "Pod/shop-test/web", "Pod/shop-a/tmp-1", "Node//tmp-1")],
        *[(each, False) for each in ("Namespace//bank", "Namespace//shop-test", "Service/bank/web")],
    ],
)
def test_namespaces_and_names_select_keys(key, expected):
    excluded = {"exclude_namespaces": ["*-test"], "exclude_names": ["tmp-*"], "unfiltered_kinds": ["Service"]}
    assert cluster(namespaces=[" Shop-*/"], **excluded).selects(key) is expected


@pytest.mark.parametrize("excluded", [[], ["kube-system"]])
def test_system_events_alone_decide_in_kube_system(excluded):
    chosen = cluster(events=True, system_events=["kube-*"], exclude_namespaces=excluded)
    assert [chosen.selects_event(f"Event/kube-system/{name}") for name in ("kube-proxy.1", "dns.1")] == [True, False]


def test_a_record_whose_labels_are_unknown_is_not_ours_under_a_selector():
    chosen = cluster(label_selectors={"Pod": "tier!=batch"})
    assert (chosen.selects_labels("Pod", None), chosen.selects_labels("Node", None)) == (False, True)


@pytest.mark.parametrize(
    ("keys", "place"),
    [
        ({"exclude_kinds": ["Configmapp"]}, "exclude_kinds[0]"),
        ({"label_selectors": {"Role": "a"}}, "label_selectors.Role"),
        ({"events": False, "system_events": ["kube-*"]}, "system_events"),
        ({"unfiltered_kinds": ["Pod"]}, "unfiltered_kinds"),
        ({"kinds": ["Pod"], "masks": [{"kind": "ConfigMap", "path": "data"}]}, "masks[0]"),
        ({"source": "zookeeper", "zookeeper": "zk", "namespaces": ["shop"]}, "namespaces"),
        ({"source": "zookeeper", "zookeeper": "zk", "events": True}, "events"),
    ],
)
def test_a_key_without_effect_is_named(keys, place):
    [found] = idle_settings(Settings(clusters=[{"id": "K", "source": "kubernetes"} | keys]))
    assert found.values["place"] == f"clusters[0].{place}"


@pytest.mark.parametrize(
    "keys",
    [
        {"label_selectors": {"Widget": "a"}},
        {"masks": [{"kind": "widget.a.io", "path": "spec"}]},
        {"custom_workloads": ["Widget"]},
    ],
)
def test_a_key_for_a_kind_that_a_pattern_may_find_is_named_until_some_cluster_has_that_kind(keys):
    table = {"id": "K", "source": "kubernetes", "biz_id": 3, "extra_kinds": ["*.a.io"]} | keys
    settings = Settings(clusters=[table], cmdb={"url": "http://127.0.0.1:1", "api": "kube"})
    lacking, having = (settings.clusters[0].with_found_kinds({kind: "a.io/v1"}) for kind in ("Gadget", "Widget"))
    assert idle_settings(settings) == idle_patterns(settings, [lacking, having]) == []
    assert idle_patterns(settings, [lacking]) == [Finding("idle-entry", key=next(iter(keys)), kind="Widget")]
