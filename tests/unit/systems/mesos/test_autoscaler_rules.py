"""The decision, the reading of an autoscaler, and the arithmetic of samples."""

import json
from fractions import Fraction

import pytest

from bcs_sync.demo.scaled_application import autoscaler
from bcs_sync.systems.decoding import ShapeError
from bcs_sync.systems.mesos.autoscaler.decision import DOWN, UP, LastScale, decide, exact
from bcs_sync.systems.mesos.autoscaler.objects import parse
from bcs_sync.systems.mesos.autoscaler.sampling import ContainerSample, following, fresh
from bcs_sync.systems.mesos.settings import AutoscalerTable as Autoscaler

RULES = Autoscaler()


def read(value):
    return parse("shop", "web", json.dumps(value).encode())


def result(count, *, sampled=None, maximum=10, last=None, highest_wish=0, **usage):
    spec = read(autoscaler("shop", "web", maximum=maximum, **dict.fromkeys(usage, 50))).spec
    values = {name: [] if value is None else [exact(value)] * (sampled or count) for name, value in usage.items()}
    return decide(spec, count, values, rules=RULES, last=last, highest_wish=highest_wish).instances


@pytest.mark.parametrize(
    ("count", "facts", "expected"),
    [
        (4, {"cpu": 75}, 6),
        (4, {"cpu": 60}, 4),
        (4, {"cpu": 40}, 4),
        (4, {"cpu": 60.01}, 5),
        (4, {"cpu": 39.99}, 4),
        (4, {"cpu": 200}, 10),
        (4, {"cpu": 5}, 2),
        (4, {"cpu": 20, "memory": 75}, 6),
        (10, {"cpu": 15, "memory": 39}, 8),
        (4, {"cpu": 20, "memory": 50}, 4),
        (4, {"cpu": 20, "memory": None}, 4),
        (12, {"cpu": 90, "memory": 90}, 10),
        # Floats get these wrong.
        (25, {"cpu": 30, "maximum": 30}, 15),
        (25, {"cpu": 14, "maximum": 30}, 7),
        # Idle is a value, and no sample is not.
        (4, {"cpu": 0}, 2),
        (4, {"cpu": None}, 4),
        (1, {"cpu": None}, 2),
        (4, {"cpu": 75, "memory": None}, 6),
        (8, {"cpu": 5, "sampled": 7}, 3),
        (4, {"cpu": 5, "sampled": 1}, 4),
        (4, {"cpu": 100, "sampled": 3}, 6),
        (4, {"cpu": 100, "sampled": 1}, 4),
        (8, {"cpu": 5, "highest_wish": 6}, 6),
        (4, {"cpu": 5, "highest_wish": 9}, 4),
        (4, {"cpu": 75, "last": LastScale(UP, 179)}, 4),
        (4, {"cpu": 75, "last": LastScale(UP, 180)}, 6),
        (4, {"cpu": 75, "last": LastScale(DOWN, 1)}, 6),
        (12, {"cpu": 5, "last": LastScale(UP, 299)}, 12),
        (4, {"cpu": 5, "last": LastScale(DOWN, 300)}, 2),
    ],
)
def test_the_decision(count, facts, expected):
    assert result(count, **facts) == expected


def test_keys_match_in_any_case():
    written = autoscaler("shop", "web", cpu=50)
    assert read(json.loads(json.dumps(written).lower())).spec.minimum == 2
    assert read(json.loads(json.dumps(written).upper())).spec.metrics[0].target == 50


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scaleTargetRef": None}, "no spec.scaleTargetRef"),
        ({"scaleTargetRef": {"kind": "process", "name": "web"}}, "Deployment or Application"),
        ({"scaleTargetRef": {"kind": "application", "name": "../x"}}, "is not a name"),
        ({"minInstance": 11}, "must lie between"),
        ({"minInstance": "2"}, "spec.minInstance: expected a whole number"),
        ({"metrics": []}, "needs a Resource metric"),
        ({"metrics": [{"type": "Resource", "name": "cpu"}]}, "has no target"),
        (autoscaler("shop", "web", cpu=0)["spec"], "must be above 0"),
    ],
)
def test_an_invalid_one_says_why(change, cause):
    value = autoscaler("shop", "web", cpu=50)
    with pytest.raises(ShapeError, match=cause):
        read(value | {"spec": value["spec"] | change})


def test_cpu_goes_by_the_samples_own_clock_and_a_restart_or_a_frozen_agent_gives_none():
    first = ContainerSample(stamp=10**9, cpu_total=10**9, memory=1, seen_at=100)
    second = following(first, ContainerSample(31 * 10**9, 85 * 10**8, 1, seen_at=101), longest=60)
    assert Fraction(second.cores) == Fraction(1, 4)
    assert following(second, ContainerSample(32 * 10**9, 5, 1, seen_at=102), longest=60).cores is None
    repeated = following(second, second._replace(seen_at=162, cores=None), longest=60)
    assert (repeated, fresh({"a": repeated}, RULES, now=162)) == (second, {})
