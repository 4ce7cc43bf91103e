"""What a mask removes. No server is needed."""

import base64
import gzip
import json
from functools import reduce

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from bcs_sync.model.findings import Finding
from bcs_sync.model.objects import why_unreadable
from bcs_sync.systems.kubernetes.masks import Masks
from bcs_sync.systems.kubernetes.mirror import content_of
from bcs_sync.systems.kubernetes.settings import Mask
from tests.support import kubernetes as k8s
from tests.support.values import masks_of


def pod(annotations=None, **fields):
    return {"metadata": {"name": "a", "namespace": "shop", "annotations": annotations or {}}, **fields}


def masked(value, *paths):
    return json.loads(content_of(value, masks_of(*paths))[0])


A, B = ({"name": name, "env": [name], "ports": [{"name": "http"}]} for name in "ab")


def without(container, key):
    return {name: value for name, value in container.items() if name != key}


@pytest.mark.parametrize(
    ("paths", "containers"),
    [
        *(
            ([path], [without(A, "env"), without(B, "env")])
            for path in (
                *("spec.containers.env", "spec.containers[*].env", "spec.containers.*.env", "spec.containers[].env"),
                *("$.spec.containers[*].env", "spec.*[*].e*", ["spec", "containers", "*", "env"]),
            )
        ),
        *(
            ([path], [without(A, "env"), B])
            for path in ("spec.containers.0.env", "spec.containers[0].env", ["spec", "containers", 0, "env"])
        ),
        (["spec.containers[-1].env"], [A, without(B, "env")]),
        (["spec.containers[*].name"], [without(A, "name"), without(B, "name")]),
        (["spec.containers[0]"], [B]),
        (["spec.containers[0]", "spec.containers[1]"], []),
        (["spec.containers[2].env"], [A, B]),
    ],
    ids=str,
)
def test_wildcards_and_indexes_choose_items(paths, containers):
    value = json.loads(json.dumps(pod(spec={"containers": [A, B]})))
    assert masked(value, *paths)["spec"]["containers"] == containers


@pytest.mark.parametrize(
    "path", ["data.tls.key", "data['tls.key']", 'data["tls.key"]', r"data.tls\.key", "data.*.key", ["data", "tls.key"]]
)
def test_a_key_may_hold_dots(path):
    assert masked(pod(data={"tls.key": 1, "tls.crt": 2}), path)["data"] == {"tls.crt": 2}


@pytest.mark.parametrize("key", ["0", "a[0]", "a[b", "a?"])
def test_a_key_that_looks_like_syntax_is_still_a_key(key):
    assert masked(pod(data={key: 1, "ab": 2}), f"data.{key}")["data"] == {"ab": 2}


def test_a_mask_that_matches_no_object_is_named_until_one_matches():
    masks = masks_of("data", "spec.evn")
    assert masks.problems() == []
    content_of(pod(data=1, spec={"env": 1}), masks)
    assert masks.problems() == [Finding("mask-idle", path="'spec.evn'", kind="Pod", scope="")]
    content_of(pod(spec={"evn": 1}), masks)
    assert masks.problems() == []


def test_a_mask_for_a_misspelt_namespace_is_named():
    content_of(pod(data=1), masks := masks_of("data", namespace="shpo"))
    assert "matches no Pod in the namespace 'shpo'" in str(masks.problems()[0])


def test_the_copy_that_kapp_keeps_goes():
    [secret] = k8s.case("mask-misses-kapp-copy")
    secret["data"] = secret.pop("stringData")
    assert "made-up" in json.dumps(secret["metadata"])
    assert b"made-up" not in content_of(secret, Masks([Mask(kind="secret", path="data")], "Secret"))[0]


COPY = {"stringData": {"password": "made-up"}}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("kubectl.kubernetes.io/last-applied-configuration", "anything"),
        ("kapp.k14s.io/original-diff", "- type: test"),
        ("new.example/json", json.dumps(COPY)),
        ("new.example/json-in-json", json.dumps({"manifest": json.dumps(COPY)})),
        ("new.example/yaml", yaml.safe_dump(COPY)),
        ("new.example/base64", base64.b64encode(json.dumps(COPY).encode()).decode()),
        ("new.example/gzip", base64.b64encode(gzip.compress(json.dumps(COPY).encode(), mtime=0)).decode()),
        ("new.example/part", '{"password": "made-up"}'),
    ],
)
def test_any_tools_copy_goes_and_other_annotations_stay(name, text):
    others = {"owner": "data team", "networks": '[{"name": "a"}]', "checksum": "abcdef12", "last-applied-at": "noon"}
    assert masked(pod({name: text} | others), "data.password")["metadata"]["annotations"] == others


def test_an_object_that_is_deep_on_a_masks_path_is_named():
    deep = reduce(lambda inner, _: [inner], range(1000), {"password": 1})
    content, _ = content_of(pod(spec=deep), masks_of("spec.password"))
    assert why_unreadable(content) == Finding("nested-too-deeply", levels=200)


def test_masks_may_remove_what_names_the_object():
    assert masked(pod(kind="Pod", spec=1), "kind", "metadata", "metadata.name") == {"spec": 1}


KEYS = st.sampled_from(["a", "b", "a.b", "0", "*", "", "a[0]"])
VALUES = st.recursive(st.integers(0, 9), lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner))
STEPS = st.sampled_from(["a", "b", "0", "-1", "*", "a[*]", "a[0]", "['a.b']"]) | st.text("ab0*[]'\"\\$?-.(", min_size=1)


def is_part(part, whole):
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and is_part(item, whole[key]) for key, item in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        rest = iter(whole)
        return all(any(is_part(item, other) for other in rest) for item in part)
    return part == whole


@given(VALUES, st.lists(st.lists(STEPS, min_size=1, max_size=4), min_size=1, max_size=3))
def test_any_masks_only_remove_and_are_named_exactly_when_they_remove_nothing(spec, paths):
    value, masks = pod(spec=spec), masks_of(*(["spec", *path] for path in paths))
    result = json.loads(content_of(json.loads(json.dumps(value)), masks)[0])
    assert is_part(result, value)
    assert (result == value) == (len(masks.problems()) == len(paths))


@given(st.lists(KEYS.filter(bool) | st.sampled_from([0, 1]), min_size=1, max_size=5), VALUES)
def test_a_value_at_a_masks_own_path_is_gone(steps, neighbour):
    def wrap(inner, step):
        return [neighbour] * step + [inner] if isinstance(step, int) else {"other": neighbour, step: inner}

    value = json.loads(json.dumps(pod(spec=reduce(wrap, reversed(steps), "made-up"))))
    assert b"made-up" not in content_of(value, masks_of(["spec", *steps]))[0]
