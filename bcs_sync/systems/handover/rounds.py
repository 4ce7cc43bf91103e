"""Holds rounds of elections. A ZooKeeper that hangs delays only the elections that need it."""

import threading
import time
from collections.abc import Hashable
from typing import Protocol

_ROUND_SECONDS = 0.1
# Registering takes many calls. Hundreds of new candidates must not keep a winner waiting until its result lapses.
_CANDIDATES_SECONDS = 0.3


class Participant(Protocol):
    def take_part(self) -> bool:
        """False once it has left for good."""

    def has_won(self) -> bool:
        """Taking part then normally needs no call to ZooKeeper of its own."""


_lock = threading.Lock()
_groups: dict[Hashable, list[Participant]] = {}


def join(ensembles: Hashable, participant: Participant) -> None:
    with _lock:
        if ensembles not in _groups:
            _groups[ensembles] = []
            threading.Thread(target=_hold_rounds, args=(ensembles,), name="elections", daemon=True).start()
        _groups[ensembles].append(participant)


def _hold_rounds(ensembles: Hashable) -> None:
    line = _groups[ensembles]
    while True:
        time.sleep(_ROUND_SECONDS)
        stays = _hold_round(line.copy())
        with _lock:
            line[:] = [each for each in line if each not in stays] + [each for each in stays if stays[each]]
            if not line:
                del _groups[ensembles]
                return


def _hold_round(line: list[Participant]) -> dict[Participant, bool]:
    """Those that took part, and whether each stays."""
    stays = {each: each.take_part() for each in line if each.has_won()}
    deadline = time.monotonic() + _CANDIDATES_SECONDS
    for each in line:
        if each not in stays and time.monotonic() < deadline:
            stays[each] = each.take_part()
    return stays
