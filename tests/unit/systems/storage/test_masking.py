"""What `get`, `diff` and `explain` print of an object."""

import pytest

from bcs_sync.api.target import Record
from bcs_sync.fleet.secrecy import masked
from bcs_sync.fleet.targets import open_target
from bcs_sync.model.words import HIDDEN
from bcs_sync.report.fields import differing_fields
from bcs_sync.settings.whole import Settings
from tests.support.routes import route_of

WIDGET = {
    "kind": "Widget",
    "metadata": {"name": "a", "labels": {"tier": "web"}, "annotations": {"note": "zq7"}},
    "spec": {"conn": "zq7", "pin": 7777, "metadata": {"name": "zq7"}, "parts": [{"size": 3, "password": "zq7"}]},
    "status": {"phase": "Up", "conditions": [{"type": "Ready", "message": "zq7"}]},
}


@pytest.mark.parametrize("kind", ["Widget", "Application"])
def test_of_an_unknown_kind_only_what_is_known_to_be_safe_is_shown(kind):
    assert masked(kind, WIDGET) == {
        "kind": "Widget",
        "metadata": {"name": "a", "labels": {"tier": "web"}, "annotations": {"note": HIDDEN}},
        "spec": {
            "conn": HIDDEN,
            "pin": HIDDEN,
            "metadata": {"name": HIDDEN},
            "parts": [{"size": HIDDEN, "password": HIDDEN}],
        },
        "status": {"phase": "Up", "conditions": [{"type": "Ready", "message": HIDDEN}]},
    }


@pytest.mark.parametrize(
    ("shown", "size"), [([], HIDDEN), (["widget:spec.parts"], 3), (["Widget"], 3), (["Gadget"], HIDDEN)]
)
def test_the_settings_can_show_more_but_no_password(shown, size):
    cluster = {"id": "C", "source": "kubernetes", "extra_kinds": ["Widget"]}
    settings = Settings(show_fields=shown, clusters=[cluster], storage={"urls": "http://127.0.0.1:1"})
    target = open_target(route_of(settings, "storage"))
    held, wanted = (Record("Widget/a/a", body, b"") for body in ({"spec": {}}, {"spec": WIDGET["spec"]}))
    fields = {each["path"]: each["source"] for each in differing_fields(target, held, wanted)}
    assert fields["spec.parts"] == [{"size": size, "password": HIDDEN}]


def test_a_known_kind_hides_keys_and_copies_of_itself_in_annotations():
    annotations = {"owner": "shop", "kapp.k14s.io/original": '{"spec": "zq7"}', "apiKey": "zq7", "sentry/dsn": "zq7"}
    shown = masked("Deployment", {"metadata": {"annotations": annotations}, "spec": {"replicas": 2}})
    assert shown["metadata"]["annotations"] == dict.fromkeys(annotations, HIDDEN) | {"owner": "shop"}
    assert shown["spec"] == {"replicas": 2}


def test_the_fields_of_a_clusters_record_in_cmdb_are_shown_and_no_others_of_those_names():
    fields = {"name": "arcade", "environment": "prod", "network": ["198.51.100.0/24"], "type": "SHARE_CLUSTER"}
    assert masked("cluster", fields | {"other": "zq7"}) == fields | {"other": HIDDEN}
    assert masked("cluster", {"environment": ["PIN=zq7"]}) == {"environment": [HIDDEN]}
    assert masked("Cluster", {"environment": "zq7"}) == {"environment": HIDDEN}
