"""What an API server may send, and a stand-in for the faults that a real one cannot be made to show."""

import json
import threading
from contextlib import closing, suppress
from itertools import repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bcs_sync.api.errors import NoAnswer, SourceLost, TargetError, Unconvertible
from bcs_sync.fleet.sources import open_source, read_once
from bcs_sync.model.findings import Finding
from bcs_sync.model.objects import why_unreadable
from bcs_sync.net.server import Response
from bcs_sync.settings.clusters import ConfiguredCluster
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.kubernetes import objects, wire
from bcs_sync.systems.kubernetes import source as source_module
from bcs_sync.systems.kubernetes.mirror import content_of
from bcs_sync.systems.kubernetes.owners import Owners
from bcs_sync.systems.kubernetes.wire import WatchParser, page_in
from bcs_sync.systems.storage.stream import parse_messages
from tests.support import kubernetes as k8s
from tests.support.kube_reader import write_kubeconfig
from tests.support.kube_tasks import finished
from tests.support.routes import reader_spec
from tests.support.targets import Observed, answer
from tests.support.values import damaged, masks_of
from tests.support.waiting import eventually


def item(name, spec=b"1"):
    return b'{"metadata": {"name": "%b", "resourceVersion": "1"}, "spec": %b}' % (name.encode(), spec)


def page(*items):
    return b'{"metadata": {"resourceVersion": "1"}, "items": [%b]}' % b",".join(items)


def line(value):
    return b'{"type": "ADDED", "object": %b}\n' % value


def events_in(chunks):
    parser = WatchParser()
    return (event for chunk in chunks for event in parser.feed(chunk))


def workload_of(pod, replica_set):
    def find(*_):
        yield from ()
        return replica_set

    return finished(Owners(find).workload_of(pod))


def spec_in(content):
    """Or why a target cannot have it."""
    try:
        return str(why) if (why := why_unreadable(content)) else objects.decode(content)["spec"]
    except Unconvertible as error:
        return str(error)


def read(values, *masks):
    return [spec_in(content_of(each, masks_of(*masks))[0]) for each in values]


@pytest.mark.parametrize("masks", [[], ["status"]], ids=["raw", "masked"])
@pytest.mark.parametrize(
    ("spec", "outcome"),
    [
        (b"[" * 1100 + b"]" * 1100, "it is nested too deeply; the limit is 200 levels"),
        (b'{"a":' * 9000 + b'"]}"' + b"}" * 9000, "it is nested too deeply; the limit is 200 levels"),
        (b"1e400", "it holds a number that is out of range"),
        (b'"\\ud800 \xff"', "\ufffd \ufffd"),
        (b'"%b"' % (b"x" * (10 << 20)), "it has 10,485,819 bytes, and the limit is 10 MiB"),
    ],
    ids=["lists", "objects", "number", "unicode", "size"],
)
def test_an_odd_object_spoils_neither_its_page_nor_its_stream(spec, outcome, masks):
    items = item("a", b'["[\\"{", 1.5, 18446744073709551616]'), item("odd", spec), item("b")
    expected = [['["{', 1.5, 2.0**64], outcome, 1]
    assert read(page_in(page(*items))[0], *masks) == expected
    assert read((value for _, value in events_in(map(line, items))), *masks) == expected


def test_an_object_has_the_same_bytes_from_a_list_as_from_a_watch():
    [listed], _ = page_in(page(item("a", b'{"b":1,"a":2}')))
    [(_, watched)] = events_in([line(b'{"kind":"Node",' + item("a", b'{"b":1,"a":2}')[1:])])
    assert content_of(listed | {"kind": "Node"}, masks_of()) == content_of(watched, masks_of())


@pytest.mark.parametrize(("keeps", "kept"), [(True, [{"manager": "m"}]), (False, None)])
def test_managed_fields_stay_only_where_they_are_wanted(keeps, kept):
    [value], _ = page_in(page(item("a").replace(b'"name"', b'"managedFields": [{"manager": "m"}], "name"')))
    content, _ = content_of(value, masks_of(), keeps_managed_fields=keeps)
    assert json.loads(content)["metadata"].get("managedFields") == kept


TRICKY = st.lists(st.sampled_from(["]", "[", "}", '"', "\\", ",", '"managedFields":[', "managedFields"])).map("".join)
FIELDS = st.recursive(TRICKY, lambda inner: st.lists(inner) | st.dictionaries(TRICKY, inner), max_leaves=4)


@given(st.lists(st.tuples(st.lists(FIELDS, max_size=2), FIELDS | st.just({"managedFields": [1]})), max_size=3))
def test_passing_over_managed_fields_takes_nothing_else(parts):
    values = [
        {"metadata": {"managedFields": fields, "name": "a", "resourceVersion": "1"}, "spec": spec}
        for fields, spec in parts
    ]
    items, specs = [json.dumps(each, separators=(",", ":")).encode() for each in values], [spec for _, spec in parts]
    assert read(page_in(page(*items))[0]) == specs
    assert read(value for _, value in events_in(map(line, items))) == specs


def test_a_config_map_full_of_control_characters_is_within_the_limit():
    assert read([json.loads(item("a", json.dumps("\1" * 2**20).encode()))]) == ["\1" * 2**20]


def test_a_line_that_trickles_for_ever_is_given_up(monkeypatch):
    monkeypatch.setattr(wire, "_LINE_SECONDS", 0.01)
    with pytest.raises(NoAnswer, match="did not finish a line"):
        list(events_in(repeat(b" ")))


def test_an_event_of_storage_that_never_ends_is_refused_with_the_limit():
    with pytest.raises(NoAnswer, match="more than 32 MiB"):
        list(parse_messages([b'{"a": "', *repeat(b"}x" * 2**19, 40)]))


POD = k8s.pod("shop", "a", "node", resourceVersion="1", owner=k8s.workload("ReplicaSet", "shop", "web"))
JUNK = st.binary(max_size=3) | st.sampled_from([b"\n", b'"', b"\\", b"[" * 1100, b"]" * 400, b"1e999", b"\\ud800"])


@given(st.data())
def test_no_damage_to_a_watch_line_crashes_its_reader(data):
    content = json.dumps(damaged({"type": "MODIFIED", "object": POD}, data)).encode()
    at = data.draw(st.integers(0, len(content)))
    for attempt in (content, content[:at] + data.draw(JUNK) + content[at + 1 :]):
        with suppress(TargetError):
            for _, value in events_in([attempt, b"\n"]):
                workload_of(value, value)
                result, _ = content_of(value, masks_of("spec.containers[*].env", "metadata.*.0"))
                assert why_unreadable(result) or isinstance(json.loads(result), dict)


@given(st.lists(st.text(max_size=5), max_size=4), st.lists(st.integers(0, 400)), st.sampled_from([b"\n", b"\r\n\n"]))
def test_events_are_the_same_wherever_the_stream_is_cut(texts, cuts, ending):
    stream = b"".join(line(item("a", json.dumps(each, ensure_ascii=False).encode()))[:-1] + ending for each in texts)
    edges = [0, *sorted(cuts), None]
    chunks = [stream[edges[index] : edges[index + 1]] for index in range(len(edges) - 1)]
    assert read(value for _, value in events_in(chunks)) == texts


@pytest.mark.parametrize(("group", "workload"), [("apps", ["Deployment", "web"]), ("other.example", [])])
def test_only_the_built_in_deployment_owns_a_replica_set(group, workload):
    owner = k8s.resource(f"{group}/v1", "Deployment", "shop", "web")
    assert workload_of(POD, k8s.workload("ReplicaSet", "shop", "web", owner=owner)) == workload


def test_a_foreign_replica_set_is_not_taken_for_the_built_in_one():
    pod = k8s.pod("shop", "a", "node", owner=k8s.resource("other.example/v1", "ReplicaSet", "shop", "web"))
    assert workload_of(pod, None) is None


@pytest.fixture
def server(tmp_path):
    """It has one Node and one Service, and its watches are quiet."""
    ended = threading.Event()

    def quiet():
        ended.wait(60)
        yield b"\n"

    def serve(request):
        if "watch=" in request.path:
            return Response(quiet())
        if "?" in request.path:
            return Response(page(item("a")))
        return answer(resources=[{"kind": kind, "name": f"{kind.lower()}s"} for kind in ("Node", "Service")])

    server = Observed(serve)
    write_kubeconfig(tmp_path / "k.yaml", server.url)
    server.ended, server.quiet = ended, quiet
    keys = {"kubeconfig": tmp_path / "k.yaml", "kinds": ["Node", "Service"], "watch_timeout": 3600}
    cluster = ConfiguredCluster(id="C", source="kubernetes", **keys)
    server.source = reader_spec(Settings(), cluster), {"Node", "Service"}
    yield server
    ended.set()
    server.stop()


def test_a_kind_that_is_throttled_for_long_delays_no_other(server):
    server.fault = lambda request: "/nodes" in request.path and Response(b"", 429, {"Retry-After": "60"})
    found, coverage, *_ = read_once(*server.source)
    assert (set(found), set(coverage.incomplete)) == ({"Service//a"}, {"Node"})


def test_a_kind_that_gets_no_answer_stops_no_other(server):
    server.fault = lambda request: "/services" in request.path and Response(b"", 504)
    found, coverage, *_ = read_once(*server.source)
    assert set(found) == {"Node//a"}
    assert coverage.incomplete == {
        "Service": Finding(
            "kind-unread",
            kind="Service",
            error=Finding("at-server", server=server.url, error=Finding("http-status", status=504)),
        )
    }


def test_a_kind_in_trouble_is_unwatched_while_another_is_still_listed(server, monkeypatch):
    monkeypatch.setattr("bcs_sync.systems.kubernetes.kind_reader._PARENT_PATIENCE_SECONDS", 0.1)
    answers = {"/services": lambda: Response(b"", 504), "/nodes?": lambda: Response(server.quiet())}
    server.fault = lambda request: next((each() for path, each in answers.items() if path in request.path), None)
    with closing(open_source(*server.source)) as source:
        source.begin_snapshot((), {"Node", "Service"})
        delivery = eventually(lambda: (polled := source.poll(0.1)).unwatched and polled, timeout=10)
    assert (set(delivery.unwatched), delivery.coverage) == ({"Service"}, None)


def test_a_kind_whose_cache_is_starting_is_asked_again(server):
    refusals = [Response(b"", 429, {"Retry-After": "1"})]
    server.fault = lambda request: "/nodes" in request.path and refusals and refusals.pop()
    found, coverage, *_ = read_once(*server.source)
    assert (set(found), coverage.incomplete) == ({"Node//a", "Service//a"}, {})


def test_a_page_that_is_too_large_is_asked_for_in_smaller_parts(server, monkeypatch):
    monkeypatch.setattr("bcs_sync.systems.kubernetes.lists._MAX_PAGE_BYTES", 1000)
    server.fault = lambda request: "limit=100" in request.path and Response(b" " * 1001)
    assert set(read_once(*server.source)[0]) == {"Node//a", "Service//a"}


def test_a_watch_line_that_never_ends_stops_its_kind_alone(server):
    server.fault = lambda request: "/nodes?watch" in request.path and Response(repeat(b"x" * 2**20, 40))
    with closing(open_source(*server.source)) as source:
        source.begin_snapshot((), {"Node", "Service"})
        incomplete = eventually(lambda: getattr(source.poll(0.1).coverage, "incomplete", None), timeout=15)
    assert incomplete == {"Node": Finding("kind-unread", kind="Node", error=Finding("watch-line-too-long", size=32))}


@pytest.mark.parametrize("fault", ["silent", 401, 502, 503])
def test_a_server_that_is_gone_behind_quiet_watches_is_a_lost_source(server, monkeypatch, fault):
    monkeypatch.setattr(source_module, "_PROBE_AFTER_SECONDS", 0.1)
    with closing(open_source(*server.source)) as source:
        source.begin_snapshot((), {"Node", "Service"})
        eventually(lambda: source.poll(0.1).coverage)
        eventually(lambda: source.poll(0.1) and sum("watch=" in each.path for each in server.requests) == 2)
        monkeypatch.setattr(source_module, "_PROBE_PATIENCE_SECONDS", 0.2)
        monkeypatch.setattr("bcs_sync.systems.kubernetes.client._PROBE_SECONDS", 0.5)
        server.fault = lambda _: server.ended.wait(60) and None if fault == "silent" else Response(b"", fault)
        with pytest.raises(SourceLost, match="Kubernetes cannot be read"):
            eventually(lambda: source.poll(0.1) and False, timeout=15)


def test_a_gateway_that_forbids_the_probe_is_not_lost(server, monkeypatch):
    monkeypatch.setattr(source_module, "_PROBE_AFTER_SECONDS", 0.1)
    monkeypatch.setattr(source_module, "_PROBE_PATIENCE_SECONDS", 1)
    server.fault = lambda request: request.path == "/version" and Response(b"", 403)
    with closing(open_source(*server.source)) as source:
        eventually(lambda: source.poll(0.1) and len(server.requests) >= 4)


def test_a_watch_that_is_throttled_at_first_goes_on_without_a_new_list(server):
    refusals = [Response(iter([line(item("b"))])), Response(b"", 429, {"Retry-After": "1"})]
    server.fault = lambda request: "/nodes?watch" in request.path and refusals and refusals.pop()
    with closing(open_source(*server.source)) as source:
        source.begin_snapshot((), {"Node", "Service"})
        eventually(lambda: "Node//b" in dict(source.poll(0.1).changes), timeout=15)
        assert not source.poll(0).wants_snapshot


def test_a_busy_watch_that_the_server_ends_goes_on_without_a_pause(server, monkeypatch):
    monkeypatch.setattr("bcs_sync.systems.kubernetes.watch._SHORTEST_SECONDS", 3600)
    streams = [[line(item("last"))], [line(item(f"busy-{number}")) for number in range(30)]]
    server.fault = lambda request: "/nodes?watch" in request.path and streams and Response(iter(streams.pop()))
    with closing(open_source(*server.source)) as source:
        source.begin_snapshot((), {"Node", "Service"})
        eventually(lambda: "Node//last" in dict(source.poll(0.1).changes), timeout=15)
