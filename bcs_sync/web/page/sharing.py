"""Runs a route's work off the event loop, and once for all pages that ask the same. Only the loop's thread calls it."""

import asyncio
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor

from bcs_sync.report.status import Json

_KEPT_SECONDS = 1.5
_SHARE_OF_A_CORE = 0.02


class SharedWork:
    def __init__(self, *, threads: int, keeps_answers: bool = False) -> None:
        """A kept answer lasts the longer, the more it has cost."""
        self._threads, self._keeps_answers = ThreadPoolExecutor(threads, "page"), keeps_answers
        self._known: dict[Hashable, asyncio.Task[Json]] = {}

    async def run(self, question: Hashable, work: Callable[[], Json]) -> Json:
        if question not in self._known:
            self._known[question] = asyncio.create_task(self._answer(question, work))
        return await self._known[question]

    def forget(self) -> None:
        self._known.clear()

    async def _answer(self, question: Hashable, work: Callable[[], Json]) -> Json:
        loop, own, seconds = asyncio.get_running_loop(), asyncio.current_task(), 0.0

        def drop() -> None:
            if self._known.get(question) is own:
                del self._known[question]

        try:
            answer, cost = await loop.run_in_executor(self._threads, _timed, work)
            seconds = max(_KEPT_SECONDS, cost / _SHARE_OF_A_CORE) if self._keeps_answers else 0
            return answer
        finally:
            if seconds:
                loop.call_later(seconds, drop)
            else:
                drop()


def _timed(work: Callable[[], Json]) -> tuple[Json, float]:
    began = time.thread_time()
    return work(), time.thread_time() - began
