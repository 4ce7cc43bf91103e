import pytest

from bcs_sync.model.findings import Finding
from bcs_sync.notify.incidents import Tracker
from bcs_sync.notify.state import State

CLUSTERS = [f"C{number:03}" for number in range(500)]
BEGUN, SPREAD, OVER = "notice-begun", "notice-spread", "notice-over"
REDIS_LOST = [Finding("redis-lost.error", error="it does not answer")]


def everywhere(code, target=None, clusters=CLUSTERS[:80], **values):
    return [Finding(code, cluster, target, **values) for cluster in clusters]


def down(target="storage", clusters=CLUSTERS[:80]):
    return everywhere("target-down.unlisted", target, clusters, error="refused")


def held(cluster, target="storage", kind="Pod"):
    return [Finding("deletions-held.kind", cluster, target, count=12, kind=kind, reason="why", approval="how")]


class Night:
    """Reads the status every other second."""

    def __init__(self):
        self.state, self.now, self.messages = State(), 1e9, []
        self.restart()

    def restart(self):
        self.state = State.loads(self.state.dumps())
        self.tracker = Tracker(self.state.incidents)

    def lasts(self, seconds, problems=()):
        """The codes of the messages in that time."""
        before = len(self.messages)
        for _ in range(0, seconds, 2):
            self.messages += self.tracker.update(problems, self.now, after=30)
            self.now += 2
        return [each.title.code for each in self.messages[before:]]


@pytest.fixture
def night():
    return Night()


def test_an_outage_is_told_once_it_has_lasted_and_once_more_when_it_is_over(night):
    assert night.lasts(30, down()) == []
    assert night.lasts(200, down()) == [BEGUN]
    assert night.lasts(100) == [OVER]
    begun, over = night.messages
    assert str(begun.title) == "bcs-sync: storage: target down, in C000, C001, C002 and 77 more"
    assert (len(begun.examples), over.footer.values["age"]) == (1, 230)


def test_a_problem_that_does_not_last_is_never_told(night):
    assert [code for _ in range(5) for code in night.lasts(28, down()) + night.lasts(2)] == []


def test_an_outage_that_500_idle_clusters_meet_one_by_one_is_one_message(night):
    assert [code for n in range(1, 51) for code in night.lasts(10, down(clusters=CLUSTERS[: n * 10]))] == [BEGUN]


def test_an_outage_does_not_wait_for_every_cluster_to_meet_it(night):
    assert [code for n in range(1, 20) for code in night.lasts(2, down(clusters=CLUSTERS[:n]))] == [BEGUN]


def test_two_targets_are_two_causes(night):
    assert night.lasts(40, down() + down("cmdb")) == [BEGUN, BEGUN]


@pytest.mark.parametrize("code", ["source-down.error", "target-down.unlisted"])
def test_a_cluster_that_has_long_been_down_does_not_swallow_the_others(night, code):
    night.lasts(1000, everywhere(code, "storage", CLUSTERS[:1], error="refused"))
    assert night.lasts(40, everywhere(code, "storage", error="refused")) == [SPREAD]


def test_a_target_that_flaps_for_hours_is_told_twice_and_is_over_when_it_has_settled(night):
    told = [code for _ in range(100) for code in night.lasts(40, down(clusters="C")) + night.lasts(40)]
    assert (told, night.lasts(100)) == ([BEGUN, OVER, BEGUN], [OVER])


def test_a_hold_in_several_targets_is_one_message_within_seconds(night):
    assert night.lasts(2, held("A")) + night.lasts(6, held("A") + held("A", "cmdb")) == [BEGUN]
    assert ([each.target for each in night.messages[0].examples], night.messages[0].cluster) == (
        ["cmdb", "storage"],
        "A",
    )


def test_a_new_hold_is_not_swallowed_by_an_older_one(night):
    night.lasts(20, held("A"))
    assert night.lasts(6, held("A") + held("B")) == [SPREAD]
    assert night.messages[-1].cluster == "B"


def test_a_hold_of_another_kind_in_the_same_cluster_is_told_within_seconds(night):
    night.lasts(20, held("A"))
    assert night.lasts(6, held("A") + held("A", kind="Service")) == [SPREAD]
    assert [each.values["kind"] for each in night.messages[-1].examples] == ["Service"]


def test_a_second_hold_in_a_cluster_is_told_while_that_of_another_lasts(night):
    night.lasts(20, held("A") + held("B"))
    assert (night.lasts(20, held("A")), night.lasts(6, held("A") + held("B"))) == ([], [SPREAD])


def test_the_last_message_names_the_clusters_whose_holds_ended_earlier_too(night):
    night.lasts(20, held("A") + held("B", "cmdb"))
    night.lasts(20, held("A"))
    night.restart()
    assert night.lasts(20) == [OVER]
    assert str(night.messages[-1].title) == "bcs-sync, resolved: cmdb, storage: deletions held, in A, B"


def test_holds_that_reach_80_clusters_one_by_one_are_one_message(night):
    growing = ([each for cluster in CLUSTERS[: n * 8] for each in held(cluster)] for n in [*range(1, 11), 10, 10, 10])
    assert [code for holds in growing for code in night.lasts(2, holds)] == [BEGUN]


def test_a_restart_with_an_empty_redis_neither_ends_a_hold_nor_tells_it_again(night):
    night.lasts(20, held("A"))
    night.restart()
    told = night.lasts(10, [Finding("no-watcher.absent", "A")])
    told += night.lasts(100, [Finding("source-unread.reading", "A")])
    told += night.lasts(100, [Finding("not-reconciled.first", "A", "storage")])
    assert (told + night.lasts(100, held("A")), night.lasts(20)) == ([], [OVER])


def test_the_loss_of_redis_is_one_message_and_ends_no_other_cause(night):
    night.lasts(40, down())
    assert (night.lasts(300, REDIS_LOST), night.lasts(100, down())) == ([BEGUN], [OVER])
    assert str(night.messages[-1].title) == "bcs-sync, resolved: Redis unusable"


def test_the_loss_of_all_watchers_is_told_without_its_consequences(night):
    problems = everywhere("no-watcher.absent") + everywhere("behind.stalled", "cmdb", count=1, age=31)
    assert night.lasts(100, problems) == [BEGUN]
    assert [each.code for each in night.messages[0].examples] == ["no-watcher.absent"]


def test_a_backlog_is_told_if_another_targets_outage_does_not_explain_it(night):
    assert night.lasts(40, down() + everywhere("behind.slow", "cmdb", count=1, age=31)) == [BEGUN, BEGUN]


def test_a_database_that_is_away_is_one_cause(night):
    problems = [Finding("database-down.entries-wait", count=1, error="x"), Finding("history-down.error", error="x")]
    assert night.lasts(40, problems) == [BEGUN]


def test_a_second_expiring_credential_is_told_too(night):
    first, second = (Finding("expiring.soon", credential=name, time="soon") for name in ("token", "cert_file"))
    assert (night.lasts(1000, [first]), night.lasts(40, [first, second])) == ([BEGUN], [SPREAD])
