"""Calls a plugin on a thread of its own, so that one that hangs does not keep the caller from other work.

A thread cannot be ended. One that is given up on runs on, so only calls that write nothing may be made this way.
"""

import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from queue import Empty, Queue
from typing import Any, TypeVar

from bcs_sync.model.findings import Finding

_Item = TypeVar("_Item")
_END = object()


class Hung(Exception):
    """The text completes a sentence about the call."""


class Watchdog:
    def __init__(self, seconds: float | None) -> None:
        """Without a limit, calls are made on the caller's thread."""
        self._seconds = seconds
        self._given_up: threading.Thread | None = None

    def call(self, work: Callable[[], _Item]) -> _Item:
        [result] = self.each(lambda: [work()])
        return result

    def each(self, work: Callable[[], Iterable[_Item]]) -> Generator[_Item, None, None]:
        """The time limit is for each item. What `work` raises is raised here."""
        if self._seconds is None:
            yield from work()
            return
        if self._given_up and self._given_up.is_alive():
            raise Hung(Finding("still-hung", seconds=self._seconds))
        # An item, or else an error.
        results: Queue[tuple[Any, BaseException | None]] = Queue(2)
        is_unwanted = threading.Event()

        def produce() -> None:
            try:
                for item in work():
                    results.put((item, None))
                    if is_unwanted.is_set():
                        return
                results.put((_END, None))
            except BaseException as error:
                results.put((None, error))

        thread = threading.Thread(target=produce, name="plugin", daemon=True)
        thread.start()
        try:
            while True:
                try:
                    item, error = results.get(timeout=self._seconds)
                except Empty:
                    self._given_up = thread
                    raise Hung(Finding("hung", seconds=self._seconds)) from None
                if error:
                    raise error
                if item is _END:
                    return
                yield item
        finally:
            is_unwanted.set()
            with suppress(Empty):  # makes room, so that the thread can end
                while True:
                    results.get_nowait()
