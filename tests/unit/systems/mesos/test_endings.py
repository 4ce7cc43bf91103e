"""Which deleted taskgroups have really ended."""

from datetime import UTC

import orjson
import pytest

from bcs_sync.demo import samples
from bcs_sync.systems.mesos.endings import IN_SCHEDULER, IN_STORAGE, Endings
from bcs_sync.systems.mesos.reports import report

APPLICATION = "application/shop/web.v2"
KEYS = [f"taskgroup/shop/{samples.taskgroup_id('shop', 'web.v2', index)}" for index in range(3)]
ALL_GO = [(key, None) for key in KEYS]


def application(instances, **fields):
    return APPLICATION, samples.application("shop", "web.v2", []) | {"DefineInstances": instances} | fields


def taskgroup(index, status="Running"):
    return KEYS[index], samples.taskgroup("shop", "web.v2", index, status=status)


@pytest.fixture(params=["the scheduler", "storage"])
def ended_by(request):
    """After an application has come with three running taskgroups."""
    endings = Endings(IN_STORAGE if request.param == "storage" else IN_SCHEDULER)

    def content(key, value):
        if not isinstance(value, dict):
            return value
        node = orjson.dumps(value)
        return orjson.dumps(report(key.split("/")[0], node, UTC).data) if request.param == "storage" else node

    def among(*changes):
        return endings.among([(key, content(key, value)) for key, value in changes])

    among(application(3), *map(taskgroup, range(3)))
    return among


def test_a_wipe_ends_nothing(ended_by):
    assert ended_by(*ALL_GO, (APPLICATION, None)) == []


@pytest.mark.parametrize("status", ["Finish", "Failed", "Killed", "Error", "Killing"])
def test_one_that_was_stopped_has_ended(ended_by, status):
    assert ended_by(taskgroup(1, status), *ALL_GO) == [KEYS[1]]


def test_a_lost_one_may_still_run(ended_by):
    assert ended_by(taskgroup(1, "Lost"), *ALL_GO) == []


def test_one_that_runs_again_has_not_ended(ended_by):
    assert ended_by(taskgroup(1, "Error"), (KEYS[1], taskgroup(1)[1] | {"LastStatus": "Error"}), *ALL_GO) == []


def test_those_beyond_what_the_application_asks_for_have_ended(ended_by):
    assert ended_by(application(1), *ALL_GO) == KEYS[1:]


def test_an_application_that_always_had_more_than_it_asks_for_ends_nothing(ended_by):
    assert ended_by((APPLICATION, None), application(1), *ALL_GO) == []


def test_an_application_that_is_saved_last_still_explains_them(ended_by):
    assert ended_by(*ALL_GO, application(3)) == []
    assert ended_by(application(0)) == KEYS


def test_a_forced_deletion_of_the_application_ends_them(ended_by):
    assert ended_by(application(3, Status="Operating", Message="application in deleting"), *ALL_GO) == KEYS


@pytest.mark.parametrize("content", [b"", b'["Killed"]', b'{"Status": ["Killed"], "DefineInstances": "0"}'])
def test_unreadable_nodes_end_nothing(ended_by, content):
    assert ended_by((APPLICATION, content), (KEYS[0], content), *ALL_GO, ("taskgroup/shop/odd", None)) == []


@pytest.mark.parametrize(("unread", "ended"), [(KEYS[:2], KEYS[:2]), (KEYS[:1], [])], ids=["most", "few"])
def test_those_whose_last_write_was_missed_have_ended_if_most_were_like_that(unread, ended):
    endings = Endings(IN_SCHEDULER)
    assert endings.among(ALL_GO) == []
    assert endings.among_unread(unread) == ended
