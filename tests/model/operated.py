"""The machine, with an operator who also stops, reconfigures and pauses the fleet."""

from functools import partial

from hypothesis import strategies as st
from hypothesis.stateful import rule

from bcs_sync.ledger.deciding import Controls
from tests.model.machine import ADDRESSES, KEYS, LATE_WRITE_MS, Machine, keys
from tests.model.outside import UNREADABLE


class OperatedMachine(Machine):
    @rule(key=st.sampled_from([KEYS[2], KEYS[0]]), blindness=st.sampled_from([None, None, "incomplete"]))
    def the_watched_kinds_change(self, key, blindness):
        self.an_object_is(key, "saved", "published")
        self._stop_the_fleet()
        self.target.kinds = self.target.kinds ^ {"configmap"}
        self._start_the_fleet(blindness)

    @rule(key=keys, how=st.sampled_from(["saved", "deleted"]), blindness=st.sampled_from([None, "incomplete"]))
    def someone_else_writes_while_we_are_stopped(self, key, how, blindness):
        self.an_object_is(key, "saved", "published")
        self._stop_the_fleet()
        self.stage.clock += LATE_WRITE_MS
        before = self.source.objects[key]
        self.source.delete(key) if how == "deleted" else self.source.save(key)
        if how == "deleted":
            self.target.removed_by_others.add(before)
        for address in ADDRESSES:
            if not (value := self._wanted(address)):
                self.target.values.pop(address, None)
            elif not value.endswith(UNREADABLE):
                self.target.values[address] = value
        self._start_the_fleet(blindness)

    @rule(before=st.sampled_from(["begin_writes", "renew", "write"]))
    def a_sync_is_paused_in_the_middle_of_a_batch(self, before):
        for key in KEYS:
            self.source.save(key)
        self._watchers_catch_up()
        controls = Controls(self.settings.redis_servers, "C", "storage")
        tasks = [self._run(self._start(partial(self._sync, shard)), before) for shard in range(self.settings.shards)]
        self.target.is_paused = self.target.was_paused = controls.pause()
        for task in tasks:
            self._run(task)
        self.target.is_paused = not controls.resume()

    def _stop_the_fleet(self):
        self.had_faults = True
        for write in list(self.target.on_their_way):
            self.target.land(write)
        self.tasks, self.queued, self.frozen = [], [], []
        self._lapse("watcher", "storage:lease:*", "storage:planner", "storage:*woken*")

    def _start_the_fleet(self, blindness):
        """The workers are quicker than the watcher, and the watcher than the source."""
        self.source.disconnect(blindness)
        self._run_every_task()
        self.watchers = [self._new_watcher(), self._new_watcher()]
        self._run_every_task()
        self._watchers_catch_up()
        self._run_every_task()

    def _run_every_task(self):
        for work in (self._plan, *(partial(self._sync, shard) for shard in range(self.settings.shards))):
            self._run(self._start(work))
