"""A plugin that raises, hangs or gives nonsense harms only itself, and the operator is told what it did."""

import json
import threading

import pytest

from bcs_sync.api import Applied, Delivery, Limits, Record, TargetError, TargetSpec, Unconvertible, Write, WriteGate
from bcs_sync.errors import SyncError
from bcs_sync.fleet.sources import read_once
from bcs_sync.fleet.targets import open_target
from bcs_sync.settings.plugins import SOURCES, TARGETS
from bcs_sync.settings.whole import Settings
from tests.plugins.broken import SECRET, Vault, blow_up, source_with, target_with
from tests.plugins.installing import declare, fleet_with
from tests.support.routes import reader_spec, route_of
from tests.support.waiting import becomes, eventually

KEY = "service/shop/web"
SETTINGS = {"clusters": [{"id": "C", "zookeeper": "127.0.0.1"}], "storage": {"urls": ["http://127.0.0.1"]}}


@pytest.fixture
def opened(monkeypatch):
    """Opens a spec in the place of storage's."""

    def open_it(spec):
        settings = Settings(**SETTINGS)
        monkeypatch.setitem(TARGETS._loaded, "storage", spec)
        return open_target(route_of(settings, "storage"))

    return open_it


@pytest.fixture
def read(monkeypatch):
    """Takes a snapshot with a spec in the place of ZooKeeper's."""

    def read_it(spec):
        settings = Settings(**SETTINGS)
        monkeypatch.setitem(SOURCES._loaded, "zookeeper", spec)
        return read_once(reader_spec(settings), ["Note"])

    return read_it


def giving(value):
    return lambda *_, **__: value


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (blow_up, "opening it raised RuntimeError at broken.py"),
        (giving(None), "opening it gave NoneType in place of a Target"),
        (target_with(limits=4).open, "its limits are int in place of Limits"),
        ("no_such_module:Target", "no_such_module:Target cannot be imported"),
    ],
)
def test_a_target_that_cannot_be_opened_says_why(opened, make, words):
    with pytest.raises(SyncError, match=words):
        opened(TargetSpec(settings=Vault, open=make))


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (None, "None in place of a Record"),
        (Record("web", {}, "d"), "an address that make_key did not make"),
        (Record(KEY, {}, ""), "a Record without a digest"),
        (Record(KEY, {}, b"d"), "a Record without a digest"),
    ],
)
def test_a_malformed_record_is_neither_written_nor_listed(opened, value, words):
    target = opened(target_with(convert=giving(value), records=giving([value])))
    with pytest.raises(Unconvertible, match=f"converting it gave {words}"):
        target.converter(None)(KEY, b"{}")
    with pytest.raises(TargetError, match=f"listing it gave {words}"):
        list(target.records())


@pytest.mark.parametrize("value", [None, {KEY: None}, Applied({KEY: False}), Applied({KEY: None}, counts={"a": "b"})])
def test_a_write_with_a_malformed_result_counts_as_failed(opened, value):
    outcomes = opened(target_with(apply=giving(value))).apply([Write(KEY, None)], WriteGate(1)).outcomes
    assert str(outcomes[KEY]).startswith("writing it gave")


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        *((name, ()) for name in ("probe", "check", "read_context", "forget_cluster")),
        *(("read", (KEY,)), ("comparable", ({},)), ("context_protecting", (set(),))),
    ],
)
def test_any_exception_becomes_a_target_error_without_its_text(opened, method, arguments):
    with pytest.raises(TargetError, match="raised RuntimeError at broken") as error:
        getattr(opened(target_with(**{method: blow_up})), method)(*arguments)
    assert SECRET not in str(error.value)


def test_a_target_that_hangs_is_left_alone_until_the_call_returns(opened):
    release, calls = threading.Event(), []

    def probe(_):
        calls.append(None)
        release.wait()

    target = opened(target_with(probe=probe, limits=Limits(hang_seconds=0.2)))
    for words in ("probing it has hung for 0.2 s", "an earlier call has hung"):
        with pytest.raises(TargetError, match=words):
            target.probe()
    assert len(calls) == 1
    release.set()

    def answers():
        try:
            return target.check()
        except TargetError:
            return None

    eventually(answers)


def test_a_listing_that_is_abandoned_is_ended(opened):
    has_ended = threading.Event()

    def endless(_):
        try:
            while True:
                yield Record(KEY, {}, "d")
        finally:
            has_ended.set()

    listing = opened(target_with(records=endless)).records()
    next(listing)
    listing.close()
    eventually(has_ended.is_set)


@pytest.mark.parametrize(
    ("poll", "words"),
    [
        (blow_up, "reading it raised RuntimeError at broken.py"),
        (giving([]), "reading it gave a list in place of a Delivery"),
        (giving(Delivery([("Note//a", {})])), "a dict in place of bytes or None"),
        (giving(Delivery([], True)), "a bool in place of a Coverage"),
        (giving(Delivery([], wants_snapshot=True)), "a bool in place of a collection of kinds"),
        (giving(Delivery([], problems="slow")), "a str in place of a list of problems"),
    ],
)
def test_a_source_that_raises_or_gives_nonsense_says_what_it_did(read, poll, words):
    with pytest.raises(SyncError, match=words):
        read(source_with(poll=poll))


def test_a_command_gives_up_on_a_snapshot_that_never_ends_and_closes_its_source(read, monkeypatch):
    monkeypatch.setattr("bcs_sync.fleet.sources._HANG_SECONDS", 0.1)
    is_closed = threading.Event()
    with pytest.raises(SyncError, match="neither an object nor a coverage"):
        read(source_with(begin_snapshot=giving(None), close=lambda _: is_closed.set()))
    eventually(is_closed.is_set)


ENTRY_POINTS = """
[bcs_sync.targets]
raising = tests.plugins.broken:RAISING
hanging = tests.plugins.broken:HANGING
picky = tests.plugins.broken:PICKY
[bcs_sync.clusters]
listing = tests.plugins.broken:LISTING
[bcs_sync.sources]
raising = tests.plugins.broken:RAISING_SOURCE
hanging = tests.plugins.broken:HANGING_SOURCE
garbling = tests.plugins.broken:GARBLING_SOURCE
"""


@pytest.fixture(scope="module")
def troubled(tmp_path_factory, zookeeper):
    folder = tmp_path_factory.mktemp("troubled")
    declare(folder / "site", ENTRY_POINTS)
    with fleet_with([folder / "site"], folder, zookeeper, 39101) as fleet:
        fleet.mesos = fleet.add_cluster(biz_id=None)
        fleet.settings |= {"raising": {}, "hanging": {}, "picky": {}, "listing": {}}
        fleet.settings["clusters"] += [{"id": "ODD-WRITTEN", "zookeeper": "127.0.0.1:1"}]
        fleet.settings["clusters"] += [
            {"id": name.upper(), "source": name, "targets": ["storage"]} for name in ("raising", "hanging", "garbling")
        ]
        fleet.mesos.launch("shop", "web", 1)
        watcher = fleet.start_roles()
        yield fleet
        watcher.kill()  # it would wait for its hanging reader


@pytest.fixture(scope="module")
def problems(troubled):
    """Once the hanging target has been given up on, which takes longest."""
    return eventually(lambda: "hung" in (found := troubled.problems()) and "raising: the target" in found and found)


@pytest.mark.parametrize(
    "words",
    [
        "39101 raising: the target cannot be listed: listing it raised RuntimeError at broken.py",
        "39101 hanging: the target cannot be listed: listing it",
        "RAISING: reading it raised RuntimeError at broken.py",
        "HANGING: ",
        "GARBLING: reading it gave a key that make_key did not make",
    ],
)
def test_status_says_what_each_broken_plugin_did(problems, words):
    assert words in problems


def test_status_names_each_cluster_for_which_a_plugin_raises(troubled, problems):
    refusals = {each.cluster: each.code for each in troubled.findings() if each.code.startswith("cluster-refused")}
    assert refusals == {"ODD-WRITTEN": "cluster-refused.written", "ODD-LISTED": "cluster-refused.listed"}


@pytest.mark.parametrize("command", ["check", "diff"])
def test_a_command_that_covers_a_refused_cluster_fails_with_the_cause(troubled, command):
    result = troubled.run(command, "--cluster", "ODD-*", expect=None)
    assert result.returncode != 0
    for words in ("ODD-WRITTEN", "ODD-LISTED", "`accepts` raised RuntimeError"):
        assert words in result.stdout + result.stderr


def test_the_sound_route_goes_on_beside_them(troubled, problems):
    troubled.mesos.launch("shop", "cart", 2)
    becomes(lambda: len(troubled.mesos.stored()), 3)
    assert SECRET not in problems + troubled.log()


def test_check_fails_only_the_broken_targets(troubled):
    results = json.loads(troubled.mesos.run("check", "--json", expect=1).stdout)
    assert {each["subject"].split()[-1] for each in results if not each["ok"]} == {"raising", "hanging"}


def test_diff_names_the_broken_targets(troubled):
    errors = troubled.mesos.run("diff", expect=None).stderr
    assert "raising: listing it raised RuntimeError" in errors
    assert "hanging: listing it has hung for 0.5 s" in errors
