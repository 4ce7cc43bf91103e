"""Holds rounds of elections. A ZooKeeper that hangs delays only the elections that need it."""

import threading
import time
from collections.abc import Callable, Hashable

_ROUND_SECONDS = 0.1

_lock = threading.Lock()
_groups: dict[Hashable, list[Callable[[], bool]]] = {}


def join(ensembles: Hashable, take_part: Callable[[], bool]) -> None:
    """`take_part` is called in every round, until it returns False."""
    with _lock:
        if ensembles not in _groups:
            _groups[ensembles] = []
            threading.Thread(target=_hold, args=(ensembles,), name="elections", daemon=True).start()
        _groups[ensembles].append(take_part)


def _hold(ensembles: Hashable) -> None:
    members = _groups[ensembles]
    while True:
        time.sleep(_ROUND_SECONDS)
        gone = [take_part for take_part in members.copy() if not take_part()]
        with _lock:
            for take_part in gone:
                members.remove(take_part)
            if not members:
                del _groups[ensembles]
                return
