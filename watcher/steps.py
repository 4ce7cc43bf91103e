"""Runs many readers on a few threads.

A reader is a generator. It does a bounded piece of work, a step, and then yields how many seconds it can wait.
The steps of one reader never overlap. Readers that have work take turns, so overload delays all of them alike.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from queue import SimpleQueue

Steps = Iterator[float]

# More threads would only compete for the interpreter.
_THREADS, _MOST_THREADS = 4, 32
# The thread of a step that takes longer than this is waiting for something, and another takes its place.
_SLOW_SECONDS = 1
# The clock sleeps until a step is due, but also looks for slow ones.
_LONGEST_TICK_SECONDS, _SHORTEST_TICK_SECONDS = 0.5, 0.02


class Job:
    def __init__(self, steps: Steps, queue: "SimpleQueue[Job]", set_alarm: Callable[[float], None]) -> None:
        self._steps, self._queue, self._set_alarm = steps, queue, set_alarm
        self._lock = threading.Lock()
        self.is_busy = False  # it is queued or running
        self._is_woken = False
        self._step_began: float | None = None
        self.due = 0.0
        self.has_ended = False
        self.error: BaseException | None = None

    def wake(self) -> None:
        """Another step begins after this call. Any thread may make it."""
        with self._lock:
            self._is_woken = True
            if self.is_busy:
                return
            self.is_busy, self.due = True, math.inf
        self._queue.put(self)

    def postpone(self, due: float, until: float) -> bool:
        """False if a step has begun since it was `due`."""
        with self._lock:
            if is_unchanged := self.due == due and not self.is_busy:
                self.due = until
        return is_unchanged

    def has_stalled(self, seconds: float) -> bool:
        began = self._step_began
        return began is not None and time.monotonic() - began > seconds

    def step(self) -> None:
        self._is_woken, self._step_began = False, time.monotonic()
        try:
            wait = next(self._steps, None)
        except BaseException as error:
            wait, self.error = None, error
        self._step_began = None
        if wait is None:
            self.has_ended = True
            return
        with self._lock:
            self.is_busy, self.due = False, time.monotonic() + wait
            goes_on = self._is_woken or wait <= 0
        if goes_on:
            self.wake()
        else:
            self._set_alarm(self.due)


class StepPool:
    def __init__(self) -> None:
        self._queue: SimpleQueue[Job] = SimpleQueue()
        self._jobs: dict[Job, bool] = {}  # whether it shares the pool's threads
        self._threads = 0
        self._tick_at, self._alarm = math.inf, threading.Event()
        threading.Thread(target=self._keep_time, name="clock", daemon=True).start()

    def start(self, steps: Steps, *, may_wait: bool) -> Job:
        """Steps that may wait for their source get a thread of their own."""
        queue: SimpleQueue[Job] = SimpleQueue() if may_wait else self._queue
        job = Job(steps, queue, self._set_alarm)
        if may_wait:
            threading.Thread(target=_work_alone, args=(job, queue), name="reader", daemon=True).start()
        self._jobs[job] = not may_wait
        self._alarm.set()
        return job

    def _set_alarm(self, when: float) -> None:
        if when < self._tick_at:
            self._alarm.set()

    def _keep_time(self) -> None:
        while True:
            self._tick_at = math.inf  # a step that ends from now on may have been overlooked
            self._alarm.clear()
            now, jobs = time.monotonic(), self._jobs.copy()
            for job in jobs:
                if job.due <= now:
                    job.wake()
            busy = [job for job in jobs if job.is_busy]
            for job in busy:
                if job.has_ended:
                    del self._jobs[job]
            shared = [job for job in busy if jobs[job]]
            wanted = _THREADS + sum(job.has_stalled(_SLOW_SECONDS) for job in shared)
            while shared and self._threads < min(wanted, _MOST_THREADS):
                self._threads += 1
                threading.Thread(target=self._work, name="readers", daemon=True).start()
            self._tick_at = min([now + _LONGEST_TICK_SECONDS, *(job.due for job in jobs)])
            self._alarm.wait(self._tick_at - now)
            time.sleep(max(now + _SHORTEST_TICK_SECONDS - time.monotonic(), 0))

    def _work(self) -> None:
        while True:
            self._queue.get().step()


def _work_alone(job: Job, queue: SimpleQueue[Job]) -> None:
    while not job.has_ended:
        queue.get().step()
