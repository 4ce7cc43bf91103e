"""Objects to convert, whole and damaged."""

from functools import reduce

from hypothesis import strategies as st

from bcs_sync.demo import samples
from bcs_sync.systems.kubernetes.masks import Masks
from bcs_sync.systems.kubernetes.settings import Mask

SAMPLES = {
    "application": samples.application("shop", "web", ["g"]),
    "taskgroup": samples.taskgroup("shop", "web", 0),
    **samples.companions("shop", "web"),
}

ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=5), inner, max_size=2),
)


def damaged(value, data):
    if not value or not isinstance(value, dict | list) or data.draw(st.integers(0, 5)) == 0:
        return data.draw(ANY_JSON)
    copy = value.copy()
    step = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[step] = damaged(value[step], data)
    return copy


def nested(levels):
    return reduce(lambda inner, _: {"a": inner}, range(levels - 1), {})


def secret(name="web", namespace="shop", content="x"):
    return {"metadata": {"namespace": namespace, "name": name}, "datas": {content: {"content": content}}}


def masks_of(*paths, **mask):
    return Masks([Mask(kind="Pod", path=path, **mask) for path in paths], "Pod")


def named(namespace, name):
    group = samples.taskgroup("shop", "web", 0)
    return group | {"ID": name, "RunAs": namespace, "ObjectMeta": {"namespace": namespace, "name": name}}
