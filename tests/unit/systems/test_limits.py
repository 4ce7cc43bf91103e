"""Huge, deep, damaged and oddly named objects are converted or refused by name."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bcs_sync.api.errors import Unconvertible
from bcs_sync.fleet.targets import open_target
from bcs_sync.model.keys import make_key, split_key
from bcs_sync.model.objects import within_limit
from bcs_sync.settings.whole import Settings
from tests.support.routes import route_of
from tests.support.targets import pod
from tests.support.values import SAMPLES, damaged, named, nested, secret

CONTEXTS = {"storage": b"", "cmdb": b'[3, [["bkbcs", "bkbcs", 59]]]'}


def converter(target, **cluster):
    settings = Settings(
        clusters=[{"id": "C", "zookeeper": "127.0.0.1", "biz_id": 3} | cluster],
        storage={"urls": ["http://127.0.0.1:1"]},
        cmdb={"url": "http://127.0.0.1:1", "api": "pods"},
    )
    return open_target(route_of(settings, target)).converter(CONTEXTS[target])


TO_STORAGE, TO_CMDB = converter("storage"), converter("cmdb")

POD_TO_CMDB = converter("cmdb", source="storage", type="k8s")


@pytest.mark.parametrize(
    ("convert", "kind", "value", "message"),
    [
        (TO_STORAGE, "secret", secret(content="A" * (3 << 20)), "bytes, and the limit is 4 MiB"),
        (TO_STORAGE, "secret", secret("n" * 1025), "which storage cannot hold"),
        (TO_STORAGE, "secret", secret("a\uff0eb"), "which storage cannot hold"),
        (TO_STORAGE, "endpoint", {"eps": [None] * 100_001}, "eps: it has 100,001 items, and the limit is 100,000"),
        (TO_CMDB, "taskgroup", {"Taskgroup": [{}] * 1001}, "Taskgroup: it has 1,001 items, and the limit is 1,000"),
        (POD_TO_CMDB, "Pod", {"spec": {"containers": [{"resources": nested(65)}]}}, "the limit is 64 levels"),
    ],
    ids=["size", "name", "full-width", "items", "containers", "nesting"],
)
def test_input_past_a_limit_is_refused_with_that_limit(convert, kind, value, message):
    with pytest.raises(Unconvertible, match=message):
        convert(f"{kind}/n/n", within_limit(json.dumps(value).encode()))


def test_input_at_the_limits_is_converted():
    assert TO_STORAGE("secret/n/n", json.dumps(secret("n" * 1024)).encode()).address.endswith("n" * 1024)
    deep = pod("a") | {"spec": {"containers": [{"resources": nested(64)}]}}
    assert POD_TO_CMDB("Pod/shop/a", json.dumps(deep).encode()).address == "Pod/shop/a"


CASES = [
    *((TO_STORAGE, kind, sample) for kind, sample in SAMPLES.items()),
    (TO_CMDB, "taskgroup", SAMPLES["taskgroup"]),
    (POD_TO_CMDB, "Pod", pod("a") | {"spec": {"containers": [{"name": "c", "ports": [{}], "resources": {}}]}}),
]


@given(st.sampled_from(CASES), st.data())
def test_no_damage_to_an_object_crashes_a_conversion(case, data):
    convert, kind, sample = case
    content = json.dumps(damaged(sample, data)).encode()
    at = data.draw(st.integers(0, len(content)))
    spliced = content[:at] + data.draw(st.binary(max_size=3)) + content[at + 1 :]
    for attempt in (content, spliced):
        try:
            outcome = convert(f"{kind}/n/n", attempt).address
        except Unconvertible as error:
            outcome = str(error)
        assert "please report this" not in outcome


NAMES = st.text(" ./%2Ff?#中\uff0e\n", max_size=4) | st.builds(
    "{}{}".format, st.just("n" * 255), st.text("ab", max_size=3)
)


@given(st.sets(st.tuples(NAMES, NAMES), min_size=2, max_size=12))
def test_two_names_never_share_a_record(places):
    in_storage, in_cmdb = {}, []
    for place in places:
        key, content = make_key("taskgroup", *place), json.dumps(named(*place)).encode()
        with suppress(Unconvertible):
            in_storage[place] = split_key(TO_STORAGE(key, content).address)[1:]
        with suppress(Unconvertible):
            in_cmdb.append(TO_CMDB(key, content).address)
    assert list(in_storage) == list(in_storage.values())
    assert len(set(in_cmdb)) == len(in_cmdb)
