"""Picks the changes that may overtake a backlog: those of a kind that is changing slowly."""

import time
from collections import Counter
from collections.abc import Callable, Iterable

from bcs_sync.model.keys import Key, kind_of

_CHANGES_PER_SECOND = 10


class ExpressLane:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._second = 0
        self._counts: Counter[str] = Counter()

    def admit(self, keys: Iterable[Key]) -> set[Key]:
        if (second := int(self._clock())) != self._second:
            self._second, self._counts = second, Counter()
        admitted = set()
        for key in keys:
            if self._counts[kind := kind_of(key)] < _CHANGES_PER_SECOND:
                self._counts[kind] += 1
                admitted.add(key)
        return admitted
