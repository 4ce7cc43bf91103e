"""What the source makes of missing rights and of many namespaces. The server is made up, so that it answers at once."""

import re

import pytest

from bcs_sync.demo.api_server import ApiServer
from bcs_sync.model.findings import Finding
from bcs_sync.model.objects import Coverage
from bcs_sync.systems.kubernetes import tasks, troubles
from tests.support import kubernetes as k8s
from tests.support.gateway import kubernetes_status
from tests.support.targets import Observed

KINDS = {"Pod", "Service"}
MANY = [f"team-{index}" for index in range(troubles.FEW_NAMESPACES + 20)]
OF_ALL_NAMESPACES = r"v1/(pods|services|replicasets|events)\b"


@pytest.fixture
def api():
    server = Observed(objects := ApiServer())
    server.put, server.forbidden = objects.put, "$^"
    server.fault = lambda each: re.search(server.forbidden, each.path) and kubernetes_status(403, "Forbidden", "no")
    for namespace in ("north", "south", MANY[0], MANY[-1]):
        for kind in (*KINDS, "Event"):
            server.put(k8s.resource("v1", kind, namespace, "web"))
    yield server
    server.stop()


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr(troubles, "_PAUSES_OF_THE_EXPECTED", (0.05, 0.05))


def events_until_caught_up(reader):
    keys = set()

    def has_caught_up():
        delivery = reader.source.read_log(100, again=False)
        keys.update(key.partition("@")[0] for key, _ in delivery.entries)
        return delivery.has_caught_up

    reader.until(has_caught_up)
    return keys


def watched(api, plural):
    return {each.path.partition("?")[0] for each in api.requests if f"/{plural}?watch" in each.path}


class TestAUsualKindThatIsForbidden:
    def test_it_is_passed_over_and_is_no_problem(self, api, reader_of):
        api.forbidden = "/services"
        reader = reader_of(api.port, KINDS).snapshot()
        reason = Finding("kind-forbidden-widely", kind="Service")
        assert reader.coverage == Coverage(passed_over={"Service": reason})
        assert (reader.last.problems, reader.last.unwatched) == ([], set())

    def test_one_that_the_settings_name_is_incomplete(self, api, reader_of):
        api.forbidden = "/services"
        coverage = reader_of(api.port, KINDS, extra_kinds=["Service"]).snapshot().coverage
        assert (list(coverage.incomplete), coverage.passed_over) == (["Service"], {})

    def test_it_is_asked_for_once_the_right_is_granted(self, api, reader_of, short_pauses):
        api.forbidden = "/services"
        reader = reader_of(api.port, KINDS).snapshot()
        api.forbidden = "$^"
        reader.until(lambda: reader.last.wants_snapshot == {"Service"}).snapshot({"Service"})
        assert (reader.coverage, "Service/north/web" in reader.objects) == (Coverage(), True)

    def test_a_right_that_is_taken_away_later_deletes_nothing(self, api, reader_of):
        reader = reader_of(api.port, KINDS, watch_timeout=1).snapshot()
        api.forbidden = "/services"
        reader.until(lambda: "Service" in reader.coverage.passed_over)
        assert ("Service/north/web" in reader.objects, reader.coverage.incomplete) == (True, {})

    def test_pods_are_read_without_their_replica_sets(self, api, reader_of):
        api.forbidden = "/replicasets"
        api.put(k8s.pod("north", "owned", "node-a", owner=k8s.workload("ReplicaSet", "north", "web-1")))
        reader = reader_of(api.port, {"Pod", "ReplicaSet"}).snapshot()
        assert (list(reader.coverage.passed_over), reader.last.problems) == (["ReplicaSet"], [])
        assert "_workload" not in reader.objects["Pod/north/owned"]

    def test_its_tries_become_as_rare_as_one_in_five_minutes(self):
        pauses = troubles.Pauses(1)
        first, *_, last = (pauses.next(None, is_expected=True) for _ in range(7))
        assert 12 <= first <= 15 < 240 <= last <= 300


class TestEventsThatAreForbidden:
    def test_unasked_they_are_passed_over_and_nobody_waits_for_them(self, api, reader_of):
        api.forbidden = "/events"
        reader = reader_of(api.port, KINDS).snapshot()
        assert (list(reader.coverage.passed_over), reader.last.problems) == (["Event"], [])
        assert events_until_caught_up(reader) == set()

    def test_asked_for_they_are_a_problem(self, api, reader_of):
        api.forbidden = "/events"
        reader = reader_of(api.port, KINDS, events=True).snapshot()
        assert reader.last.problems == [Finding("kind-forbidden", kind="Event")]
        assert not reader.source.read_log(100, again=False).has_caught_up

    def test_they_are_read_once_the_right_is_granted(self, api, reader_of, short_pauses):
        api.forbidden = "/events"
        reader = reader_of(api.port, KINDS).snapshot()
        api.forbidden = "$^"
        reader.until(lambda: not reader.coverage.passed_over)
        assert "Event/north/web" in events_until_caught_up(reader)


def test_what_is_usual_but_not_served_is_no_problem(api, reader_of):
    api.fault = lambda each: re.search("/events|/apis/batch", each.path) and kubernetes_status(404, "NotFound", "no")
    reader = reader_of(api.port, {"CronJob"}).snapshot()
    assert (reader.last.problems, reader.last.unwatched, reader.coverage.unread_scopes()) == ([], set(), set())
    assert events_until_caught_up(reader) == set()


class TestOneNamespaceThatIsForbidden:
    @pytest.fixture
    def reader(self, api, reader_of):
        api.forbidden = "/south/"
        return reader_of(api.port, KINDS | {"ReplicaSet"}, namespaces=["north", "south"], events=True).snapshot()

    def test_only_it_is_unread(self, reader):
        assert (list(reader.coverage.incomplete), reader.last.unwatched) == (["Pod/south"], {"Pod/south"})
        assert sorted(reader.coverage.passed_over) == ["ReplicaSet/south", "Service/south"]

    def test_the_events_of_the_other_catch_up(self, reader):
        assert events_until_caught_up(reader) == {"Event/north/web"}


class TestManyNamedNamespaces:
    def test_an_account_that_may_read_all_has_one_watch_for_each_kind(self, api, reader_of):
        reader = reader_of(api.port, KINDS, namespaces=MANY, events=True).snapshot()
        assert set(reader.objects) == {f"{kind}/{each}/web" for kind in KINDS for each in (MANY[0], MANY[-1])}
        assert events_until_caught_up(reader) == {f"Event/{MANY[0]}/web", f"Event/{MANY[-1]}/web"}
        assert watched(api, "pods") | watched(api, "events") == {"/api/v1/pods", "/api/v1/events"}

    def test_an_account_that_may_not_reads_each(self, api, reader_of):
        api.forbidden = OF_ALL_NAMESPACES
        reader = reader_of(api.port, {"Service"}, namespaces=MANY, events=True).snapshot()
        assert (reader.coverage, len(reader.objects), len(events_until_caught_up(reader))) == (Coverage(), 2, 2)
        api.put(k8s.resource("v1", "Service", MANY[7], "new"))
        reader.until(lambda: f"Service/{MANY[7]}/new" in reader.objects)

    def test_each_is_read_once_the_right_to_all_is_taken_away(self, api, reader_of):
        reader = reader_of(api.port, {"Service"}, kinds=["Service"], namespaces=MANY, watch_timeout=1).snapshot()
        api.forbidden = OF_ALL_NAMESPACES
        reader.until(lambda: reader.last.wants_snapshot).snapshot()
        assert (reader.coverage, len(reader.delivered)) == (Coverage(), 2)

    def test_those_that_are_forbidden_share_one_reason(self, api, reader_of):
        api.forbidden = OF_ALL_NAMESPACES + r"|/team-2\d/"
        coverage = reader_of(api.port, {"Service"}, kinds=["Service"], namespaces=MANY).snapshot().coverage
        assert len(coverage.incomplete) == 10
        [reason] = coverage.reasons_of_namespaces()
        assert "Service in team-20, team-21, team-22, team-23, team-24 and 5 more;" in str(reason)

    def test_an_idle_watch_is_not_stepped(self, api, reader_of, monkeypatch):
        api.forbidden = OF_ALL_NAMESPACES
        reader = reader_of(api.port, {"Service"}, kinds=["Service"], namespaces=MANY).snapshot()
        steps, step = [], tasks.Slot.step
        monkeypatch.setattr(tasks.Slot, "step", lambda slot: steps.append(slot) or step(slot))

        def steps_few():
            steps.clear()
            reader.source.poll(0)
            return len(watched(api, "services")) == len(MANY) > 2 * len(steps)

        reader.until(steps_few)
