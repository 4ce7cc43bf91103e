"""How the writes of one batch may be sent: how many at once, and until when."""

import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from typing import NamedTuple, TypeVar

from bcs_sync.api.errors import NoAnswer, TargetError
from bcs_sync.logs import describe_fault
from bcs_sync.model.findings import Finding

_Name = TypeVar("_Name")
_Job = TypeVar("_Job")

# No job starts later than this after the first, however slow the target is.
_ROUND_SECONDS = 1.0
# Threads start only as needed.
_threads = ThreadPoolExecutor(4096, thread_name_prefix="write")


class WriteGate(NamedTuple):
    width: int  # requests at once
    # False once the target is paused, or the lease or the election is lost.
    may_send: Callable[[], bool] = lambda: True

    def admit(self, jobs: Mapping[_Name, _Job]) -> Iterator[tuple[_Name, _Job]]:
        """Gives jobs for as long as they may begin. Take each one just as it starts."""
        deadline = time.monotonic() + _ROUND_SECONDS
        return takewhile(lambda _: time.monotonic() <= deadline and self.may_send(), jobs.items())

    def run(self, work: Callable[[_Job], object], jobs: Mapping[_Name, _Job]) -> dict[_Name, TargetError | None]:
        """On threads. Gives the outcome of each job that was begun."""
        outcomes: dict[_Name, TargetError | None] = {}
        queue = self.admit(jobs)

        def lane() -> None:
            for name, job in queue:
                try:
                    work(job)
                    outcomes[name] = None
                except TargetError as error:
                    outcomes[name] = error
                except Exception as error:
                    outcomes[name] = NoAnswer(Finding("write-raised", error=describe_fault(error)))

        helpers = [_threads.submit(lane) for _ in range(min(len(jobs), self.width) - 1)]
        lane()
        for helper in helpers:
            helper.result()
        return outcomes
