"""Keeps leases alive while their holders wait on a target."""

import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Self

from redis import RedisError

from bcs_sync.errors import SyncError
from bcs_sync.ledger.base import LEASE_SECONDS

LONGEST_HOLD_SECONDS = 1800
_RENEW_SECONDS = LEASE_SECONDS / 6


class KeptLease:
    """Enter it right after taking the lease. One thread renews them all, since most end before their first renewal."""

    def __init__(self, renew: Callable[[], object], *, longest: float = LONGEST_HOLD_SECONDS) -> None:
        """After `longest` seconds it is left to lapse, so that work that hangs keeps nobody else from it."""
        self._renew = renew
        self._renewed_at = time.monotonic()
        self._deadline = self._renewed_at + longest

    def is_overdue(self) -> bool:
        return time.monotonic() > self._deadline

    def holds(self) -> bool:
        # The margin leaves time for a request that starts now to arrive.
        return time.monotonic() - self._renewed_at < LEASE_SECONDS / 2

    def note_renewal(self, asked_at: float) -> None:
        """By its holder, who on a starved machine may run long before the thread that renews them all."""
        if not self.is_overdue():
            self._renewed_at = asked_at

    def __enter__(self) -> Self:
        _kept().add(self)
        return self

    def __exit__(self, *_: object) -> None:
        _kept().discard(self)

    def _renew_if_due(self) -> None:
        if (asked_at := time.monotonic()) - self._renewed_at < _RENEW_SECONDS or self.is_overdue():
            return
        try:
            self._renew()
            self._renewed_at = asked_at
        except RedisError:
            pass
        except SyncError:
            self._renewed_at = float("-inf")
            self.__exit__()


_leases: set[KeptLease] = set()


@cache
def _kept() -> set[KeptLease]:
    threading.Thread(target=_keep, daemon=True).start()
    return _leases


def _keep() -> None:
    while True:
        time.sleep(_RENEW_SECONDS / 4)
        for lease in _leases.copy():
            lease._renew_if_due()
