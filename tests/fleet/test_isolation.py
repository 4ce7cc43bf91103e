"""One record, kind, cluster or watcher in trouble harms only itself."""

import json
import threading
from types import SimpleNamespace

import pytest

from bcs_sync.api import Applied
from bcs_sync.api.errors import TargetError
from bcs_sync.api.source import Delivery
from bcs_sync.api.target import Record, SimpleTarget
from bcs_sync.fleet.resolving import resolve
from bcs_sync.fleet.targets import OpenTarget
from bcs_sync.ledger import lease
from bcs_sync.ledger.lease import KeptLease
from bcs_sync.model.objects import Coverage
from tests.faults.proxy import Proxy
from tests.support import kubernetes as k8s
from tests.support.fleet import ledger_of
from tests.support.kube_fleet import ID, add_cluster
from tests.support.ledger import A, B
from tests.support.routes import reader_taking, shared_by
from tests.support.targets import storage_refusal
from tests.support.waiting import becomes, eventually
from watcher.reader import ClusterReader
from watcher.steps import StepPool
from workers.reconcile import reconciliation
from workers.sync.run import sync_shard

pytestmark = pytest.mark.long

NOBODY = SimpleNamespace(wake_shard=lambda *_: None)


class Faulty(SimpleTarget):
    def __init__(self):
        self.held = set()

    def convert(self, key, content, context):
        return Record(key, content, "digest")

    def put(self, record, *, probably_exists):
        self.held.add({B: B}[record.address])

    def records(self):
        while True:
            yield Record(A, None, "digest")

    delete = probe = lambda *_: None


class FaultyAsAWhole(Faulty):
    def apply(self, writes, gate):
        self.held |= {{B: B}[write.address] for write in writes}
        return Applied(dict.fromkeys(write.address for write in writes))


def opened(ledger, target):
    return OpenTarget(resolve(ledger.settings).installation, ledger.settings.clusters[0], "storage", target)


@pytest.mark.parametrize("kind", [Faulty, FaultyAsAWhole])
def test_an_unexpected_exception_fails_only_its_record_with_unknown_outcome(ledger, kind):
    ledger.watcher.publish([(A, b"1"), (B, b"1")])
    sync_shard(opened(ledger, target := kind()), sender=NOBODY, shard=0)
    assert target.held == {B}
    assert str(ledger.view.target("storage").failures[A].error).startswith(
        "writing it raised KeyError at test_isolation.py"
    )
    assert ledger.redis.hgetall("bcs:{C}:storage:written") == {A.encode(): b"", B.encode(): b"digest"}


def test_a_listing_that_never_ends_gives_up_its_lease(ledger, monkeypatch):
    monkeypatch.setattr(reconciliation, "KeptLease", lambda renew: KeptLease(renew, longest=0))
    with pytest.raises(TargetError, match="its listing did not end within"):
        reconciliation.Reconciliation(opened(ledger, Faulty()), ledger.planner(), NOBODY, approved=set()).run()
    assert ledger.view.target("storage").plan_error.code == "listing-too-long"
    ledger.planner()


def test_a_lease_is_not_renewed_past_its_longest_hold(monkeypatch):
    clock, renewals = SimpleNamespace(monotonic=lambda: now), []
    monkeypatch.setattr(lease, "time", SimpleNamespace(**vars(lease.time) | vars(clock)))
    now = 0
    kept = KeptLease(lambda: renewals.append(now), longest=10)
    for now in (5, 10, 15):  # noqa: B007
        kept._renew_if_due()
    assert (renewals, kept.holds()) == ([5, 10], False)


def test_a_reader_that_fails_says_so_and_starts_again(ledger, monkeypatch):
    is_mended = threading.Event()

    def poll(timeout):
        return Delivery([(A, b"1")], Coverage()) if is_mended.wait(0.01) else [][0]

    source = SimpleNamespace(begin_snapshot=lambda *_: None, poll=poll, close=bool)
    monkeypatch.setattr("watcher.reader.open_source", lambda *_: source)
    ledger.watcher.resign()
    settings = ledger.settings.model_copy(
        update={"election": ledger.settings.election.model_copy(update={"enabled": False})}
    )
    reader = ClusterReader(shared_by(settings), reader_taking(settings, {"secret"}))
    StepPool().start(reader.steps(), may_wait=True)
    eventually(lambda: "reading it raised IndexError" in str(ledger.view.source().error))
    is_mended.set()
    eventually(lambda: ledger.view.source().coverage)
    reader.is_stopping = True


def test_a_ledger_of_a_later_format_stops_only_its_cluster(fleet):
    later, other = fleet.add_cluster(), fleet.add_cluster()
    fleet.run("status", expect=1)
    ledger_of(fleet).hset(f"bcs:{{{later.id}}}:meta", "format", 99)
    fleet.start_roles()
    other.launch("shop", "web", 1)
    becomes(lambda: len(other.stored()), 1)
    assert f"the ledger of {later.id} has format 99" in fleet.problems()
    for command in ("reconcile", "pause"):
        outcomes = json.loads(fleet.run(command, "--json", expect=1).stdout)
        assert {(each["cluster"], "error" in each) for each in outcomes} == {(later.id, True), (other.id, False)}


def test_a_standby_takes_over_from_a_leader_that_cannot_reach_the_source(fleet, api):
    link = Proxy(api.port)
    add_cluster(fleet, api.kubeconfig(fleet.folder / "cut.yaml", port=link.port), targets=["storage"])
    fleet.start_roles()
    fleet.settle()
    fleet.start("watch", BCS_SYNC_CLUSTERS__0__KUBECONFIG=api.kubeconfig(fleet.folder / "direct.yaml"))
    eventually(lambda: "standing by" in fleet.log())
    link.stop()
    name = api.namespace()
    eventually(lambda: f"None/{name}" in fleet.storage.records(ID, "Namespace"))


@pytest.mark.parametrize("command", ["reconcile", "diff"])
@pytest.mark.parametrize("trouble", ["forbidden", "not installed"])
def test_a_kind_that_cannot_be_read_is_named_and_is_no_success(fleet, api, command, trouble):
    user, kind = {}, "Widget"
    if trouble == "forbidden":
        api.create(k8s.resource("v1", "ServiceAccount", name := api.namespace(), "nobody"))
        user, kind = {"token": api.token_of(name, "nobody")}, "Secret"
    add_cluster(fleet, api.kubeconfig(fleet.folder / "prod.yaml", **user), targets=["storage"], extra_kinds=[kind])
    if command == "reconcile":
        fleet.start_roles()
    done = fleet.run(command, expect={"reconcile": 1, "diff": 2}[command])
    assert kind in done.stderr.partition("could not be read")[0]
    assert "in sync" not in done.stdout + done.stderr


def test_no_request_begins_after_a_pause_under_a_tight_rate_limit(fleet):
    fleet.settings["storage"]["max_writes_per_second"] = 1
    clusters = [fleet.add_cluster(targets=["storage"]) for _ in range(8)]
    for mesos in clusters:
        mesos.launch("shop", mesos.id, 8)
    fleet.start_roles()
    eventually(lambda: sum(len(mesos.writes()) for mesos in clusters) >= 2)
    assert [each["warnings"] for each in json.loads(fleet.run("pause", "--json").stdout)] == [[]] * 8
    assert ledger_of(fleet).keys("*:taken:*") == []
    assert ledger_of(fleet).pttl("bcs:pace:storage") > 0  # writes were still waiting for their time


def test_a_record_that_has_only_just_failed_is_not_called_failing_beside_healthy(fleet):
    mesos = fleet.add_cluster(targets=["storage"])
    fleet.start("up")
    becomes(fleet.problems, "")
    fleet.storage.fault = lambda each: storage_refusal() if each.method == "PUT" else None
    mesos.launch("shop", "web", 0)
    seen = set()

    def is_failing():
        status = json.loads(fleet.status("--json"))
        seen.add((state := status["clusters"][0]["targets"][0]["state"], status["healthy"]))
        return state == "failing"

    eventually(is_failing)
    assert ("failing", True) not in seen
