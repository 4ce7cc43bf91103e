"""Runs many readers on a few threads.

A reader is a generator. It does a bounded piece of work, a step, and then yields how many seconds it can wait.
The steps of one reader never overlap. Readers that have work take turns, so overload delays all of them alike.
"""

import threading
import time
from collections.abc import Iterator
from queue import SimpleQueue

Steps = Iterator[float]

# More threads would only compete for the interpreter.
_THREADS, _MOST_THREADS = 4, 32
# The thread of a step that takes longer than this is waiting for something, and another takes its place.
_SLOW_SECONDS = 1
_TICK_SECONDS = 0.05


class Job:
    def __init__(self, steps: Steps, queue: "SimpleQueue[Job]") -> None:
        self._steps, self._queue = steps, queue
        self._lock = threading.Lock()
        self._is_queued_or_running = self._is_woken = False
        self._step_began: float | None = None
        self.due = 0.0
        self.has_ended = False
        self.error: BaseException | None = None

    def wake(self) -> None:
        """Another step begins after this call. Any thread may make it."""
        with self._lock:
            self._is_woken = True
            if self._is_queued_or_running:
                return
            self._is_queued_or_running, self.due = True, float("inf")
        self._queue.put(self)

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
            self._is_queued_or_running, self.due = False, time.monotonic() + wait
            goes_on = self._is_woken or wait <= 0
        if goes_on:
            self.wake()


class StepPool:
    def __init__(self) -> None:
        self._queue: SimpleQueue[Job] = SimpleQueue()
        self._jobs: dict[Job, bool] = {}  # whether it shares the pool's threads
        self._threads = 0
        threading.Thread(target=self._keep_time, name="clock", daemon=True).start()

    def start(self, steps: Steps, *, may_wait: bool) -> Job:
        """Steps that may wait for their source get a thread of their own."""
        queue: SimpleQueue[Job] = SimpleQueue() if may_wait else self._queue
        job = Job(steps, queue)
        if may_wait:
            threading.Thread(target=_work_alone, args=(job, queue), name="reader", daemon=True).start()
        self._jobs[job] = not may_wait
        return job

    def _keep_time(self) -> None:
        while True:
            now, jobs = time.monotonic(), self._jobs.copy()
            for job in jobs:
                if job.due <= now:
                    job.wake()
            busy = [job for job in jobs if job.due == float("inf")]
            for job in busy:
                if job.has_ended:
                    del self._jobs[job]
            shared = [job for job in busy if jobs[job]]
            wanted = _THREADS + sum(job.has_stalled(_SLOW_SECONDS) for job in shared)
            while shared and self._threads < min(wanted, _MOST_THREADS):
                self._threads += 1
                threading.Thread(target=self._work, name="readers", daemon=True).start()
            time.sleep(_TICK_SECONDS)

    def _work(self) -> None:
        while True:
            self._queue.get().step()


def _work_alone(job: Job, queue: SimpleQueue[Job]) -> None:
    while not job.has_ended:
        queue.get().step()
