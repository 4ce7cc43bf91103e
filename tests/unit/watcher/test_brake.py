"""The brake's judgement, on values alone."""

from bcs_sync.model.findings import Finding
from bcs_sync.model.kinds import KindTraits
from bcs_sync.settings.tables import Guard
from watcher.brake import Brake

TRAITS = KindTraits(never_deleted=("pool",), origins={"export": "service"})


def keys(name, count, kind="Pod"):
    return [f"{kind}/n/{name}{index}" for index in range(count)]


class Watched:
    """A ledger's objects behind a brake."""

    def __init__(self, known, held=(), **guard):
        self.guard, self.now = Guard(**{"live_percent": 50} | guard), 0
        self.objects, self.held, self.reasons = set(known), set(held), {}
        self.brake = Brake(TRAITS, self.objects, self.held, is_any_held=lambda some: bool(self.held & some), now=0)

    def send(self, changes):
        decision = self.brake.judge(changes, self.guard, self.now)
        self.held |= decision.held
        self.reasons |= decision.reasons
        for key, content in [*decision.passed, *((key, None) for key in decision.released)]:
            self.held.discard(key)
            self.objects.add(key) if content else self.objects.discard(key)

    def create(self, keys):
        for key in keys:
            self.send([(key, b"1")])

    def delete(self, keys):
        for key in keys:
            self.send([(key, None)])

    def approve(self):
        self.objects -= self.held
        self.held = set()


def test_deletions_pass_until_the_kind_has_shrunk_by_the_limit():
    pods = Watched(old := keys("old", 62))
    pods.delete(old)
    assert pods.objects == pods.held == set(old[31:])
    assert pods.reasons == {"Pod": Finding("brake-limit", before=62, after=0, window=300, percent=50)}


def test_a_batch_that_crosses_the_limit_is_held_whole():
    pods = Watched(old := keys("old", 62))
    pods.send([(key, None) for key in old])
    assert pods.held == set(old)


def test_a_small_kind_may_vanish():
    pods = Watched(old := keys("old", 10))
    pods.delete(old)
    assert not pods.objects


def test_a_rolling_update_of_every_pod_passes():
    pods = Watched(old := keys("old", 60))
    for gone, new in zip(old, keys("new", 60), strict=True):
        pods.delete([gone])
        pods.create([new])
    assert (pods.objects, pods.reasons) == (set(keys("new", 60)), {})


def test_a_rollout_that_first_doubles_the_pods_passes_a_strict_limit():
    pods = Watched(old := keys("old", 60), live_percent=10)
    pods.create(keys("new", 60))
    pods.delete(old)
    assert (pods.objects, pods.reasons) == (set(keys("new", 60)), {})


def test_what_was_made_within_the_window_counts_too():
    pods = Watched(keys("old", 2))
    pods.create(new := keys("new", 60))
    pods.delete(new)
    assert len(pods.held) == 29


def test_a_hold_lifts_once_as_many_new_objects_have_come():
    pods = Watched(old := keys("old", 60))
    pods.delete(old)
    pods.now = 10_000
    pods.create((new := keys("new", 60))[:-1])
    assert len(pods.held) == 30
    pods.create(new[-1:])
    assert (pods.objects, pods.held) == (set(new), set())


def test_objects_that_come_back_are_not_deleted_on_their_way():
    pods = Watched(old := keys("old", 60))
    pods.delete(old)
    for key in old:
        pods.create([key])
        assert pods.objects >= set(old[30:])
    assert not pods.held


def test_a_slow_decline_passes():
    pods = Watched(old := keys("old", 100))
    for key in old:
        pods.now += 60
        pods.delete([key])
    assert not pods.objects


def test_other_kinds_and_updates_go_on_under_a_hold():
    pods = Watched([*(old := keys("old", 62)), "Node//a"])
    pods.delete(old[:-1])
    changes = [("Node//a", None), (old[-1], b"2")]
    assert pods.brake.judge(changes, pods.guard, 0).passed == changes


def test_a_repeated_deletion_does_not_slip_through():
    pods = Watched(old := keys("old", 62))
    pods.delete(old)
    pods.now = 10_000
    pods.send([(old[-1], b"2"), (old[-1], None), (old[-2], None)])
    assert pods.held == set(old[31:])


def test_a_pod_that_comes_and_goes_in_one_batch_passes_under_a_hold():
    pods = Watched(old := keys("old", 62))
    pods.delete(old)
    changes = [("Pod/n/brief", b"1"), ("Pod/n/brief", None)]
    assert pods.brake.judge(changes, pods.guard, 0).passed == changes


def test_an_approved_loss_no_longer_counts():
    pods = Watched(old := keys("old", 62))
    pods.delete(old[:50])
    pods.approve()
    pods.delete(old[50:52])
    assert (pods.objects, pods.held) == (set(old[52:]), set())


def test_a_mass_deletion_stays_braked_through_a_restart():
    old = keys("old", 62)
    pods = Watched(old, held=old[:40])
    pods.delete(old[40:])
    assert pods.held == set(old)


def test_what_the_guard_holds_is_not_released_by_new_objects():
    old = keys("old", 62)
    pods = Watched(old, held=old[:40])
    pods.delete(old[40:])
    pods.create(keys("new", 62))
    assert pods.held == set(old[:40])


def test_a_derived_object_stays_with_its_origin():
    watched = Watched([*(services := keys("s", 30, "service")), "export/n/s29"])
    watched.send([("export/n/s29", None), *((key, None) for key in services)])
    assert "export/n/s29" in watched.held
