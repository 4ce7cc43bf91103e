"""Work that waits without a thread.

A task is a generator, which `poll` steps. It does a bounded piece of work, and yields the time of `time.monotonic` by
which it needs another step. It also gets one whenever there is news, so it must look again at what it waits for.
"""

import math
import time
from collections.abc import Callable, Generator
from typing import Generic, TypeVar

from bcs_sync.api.errors import TargetError

_Result = TypeVar("_Result")

Task = Generator[float, None, _Result]

AT_ONCE, ON_NEWS = 0.0, math.inf


def wait_until(condition: Callable[[], object], seconds: float = math.inf) -> Task[bool]:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        yield deadline
    return True


def sleep(seconds: float) -> Task[None]:
    yield from wait_until(lambda: False, seconds)


class Slot:
    """Holds one task at a time. It is true while that runs."""

    def __init__(self) -> None:
        self._task: Task[None] | None = None

    def __bool__(self) -> bool:
        return self._task is not None

    def start(self, task: Task[None]) -> None:
        self.stop()
        self._task = task

    def stop(self) -> None:
        if self._task:
            self._task.close()
            self._task = None

    def step(self) -> float:
        if not self._task:
            return ON_NEWS
        if (due := next(self._task, None)) is None:
            self._task = None
            return AT_ONCE  # another may wait for this
        return due


class Future(Generic[_Result]):
    """A task that begins now, and whose outcome any number of others can wait for."""

    def __init__(self, task: Task[_Result]) -> None:
        self.is_done = False
        self._task = task
        self._error: TargetError | None = None
        self._step()

    def result(self) -> Task[_Result]:
        while not self.is_done:
            yield self._step()
        if self._error:
            raise self._error
        return self._result

    def close(self) -> None:
        self._task.close()

    def _step(self) -> float:
        try:
            return next(self._task)
        except StopIteration as end:
            self._result: _Result = end.value
        except TargetError as error:
            self._error = error
        self.is_done = True
        return AT_ONCE
