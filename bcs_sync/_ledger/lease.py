"""Keeps a lease alive while its holder waits on a target."""

import threading
import time
from collections.abc import Callable
from typing import Self

from redis import RedisError

from bcs_sync._ledger.base import LEASE_SECONDS
from bcs_sync.errors import SyncError


class KeptLease:
    """Enter it right after taking the lease. It renews on a thread of its own until the exit."""

    def __init__(self, renew: Callable[[], None]) -> None:
        self._renew = renew
        self._renewed_at = time.monotonic()
        self._finished = threading.Event()

    def holds(self) -> bool:
        # The margin leaves time for a request that starts now to arrive.
        return time.monotonic() - self._renewed_at < LEASE_SECONDS / 2

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()

    def _keep(self) -> None:
        while not self._finished.wait(LEASE_SECONDS / 6):
            asked_at = time.monotonic()
            try:
                self._renew()
            except RedisError:
                continue
            except SyncError:
                self._renewed_at = float("-inf")
                return
            self._renewed_at = asked_at
