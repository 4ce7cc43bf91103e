"""A few threads of the process, for the calls that can only wait."""

import os
import threading
from collections.abc import Callable
from concurrent import futures
from queue import SimpleQueue
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class Pool:
    """Unlike an executor's, its threads do not delay the end of the process."""

    def __init__(self, name: str, threads: int) -> None:
        self.name, self.threads = name, threads
        self._begin()
        os.register_at_fork(after_in_child=self._begin)

    def submit(self, call: Callable[[], _Result]) -> futures.Future[_Result]:
        future: futures.Future[_Result] = futures.Future()
        self._jobs.put((call, future))
        if not self._idle.acquire(blocking=False) and self._unborn.acquire(blocking=False):
            threading.Thread(target=self._work, name=self.name, daemon=True).start()
        return future

    def _begin(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], futures.Future[Any]]] = SimpleQueue()
        self._idle, self._unborn = threading.Semaphore(0), threading.Semaphore(self.threads)

    def _work(self) -> None:
        while True:
            _run(*self._jobs.get())
            self._idle.release()


def _run(call: Callable[[], _Result], future: futures.Future[_Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)
