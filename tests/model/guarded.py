"""The machine with the brake on, and a database. Kinds vanish, and another cluster answers at the address."""

from hypothesis import strategies as st
from hypothesis.stateful import rule

from bcs_sync.database.memory import ClusterMemory
from bcs_sync.ledger.deciding import DecisionLedger
from bcs_sync.settings.tables import Guard
from tests.model.machine import KEYS, LATE_WRITE_MS, NoDatabase
from tests.model.operated import OperatedMachine
from tests.model.outside import ALIAS, ALIASED
from tests.model.promises import Promise

losses = st.sampled_from(["everything", "everything", "the processes", "nothing"])


class Database(NoDatabase):
    def __init__(self, machine, targets=("storage",)):
        self.machine, self.targets, self.copy = machine, targets, ClusterMemory()

    def recall(self, clusters):
        ledger = DecisionLedger(self.machine.settings.redis_servers, *clusters, self.targets)
        self.copy = ledger.exchange(self.copy, "database")


class GuardedMachine(OperatedMachine):
    # The guard would let everything go, so that only the brake and the database can hold.
    guard = Guard(max_count=0, max_percent=100, live_percent=50)

    def __init__(self, *arguments):
        self.memory = Database(self)
        super().__init__(*arguments)

    @rule(lost=losses)
    def a_whole_kind_is_deleted(self, lost):
        self.source.save(KEYS[0])
        self._end_faults()
        for key in (ALIAS, ALIASED, KEYS[0]):
            self.an_object_is(key, "deleted", "synced")
        self.time_passes_and_queued_tasks_run(LATE_WRITE_MS)  # the brake waits for the end of the burst
        self._come_to_rest()
        self._lose(lost)
        self._come_to_rest()
        self._check(Promise.KEEPS_HOLDS, KEYS[0] in self.target.values, "the last record of its kind went")

    @rule(lost=losses, was_read=st.booleans())
    def another_cluster_answers_for_a_while(self, lost, was_read):
        self.source.is_impersonated = True
        self.source.disconnect(None)
        if was_read:
            self._watchers_catch_up()
        self._lose(lost)
        self.time_passes_and_queued_tasks_run(1000)
        self.source.is_impersonated = False
        self.source.disconnect(None)

    def _lose(self, what):
        if what != "nothing":
            self._stop_the_fleet()
            if what == "everything":
                self.redis.flushall()
            self.watchers = [self._new_watcher(), self._new_watcher()]
            self._watchers_catch_up()
            self._run_every_task()
