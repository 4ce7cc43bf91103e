"""The pauses that targets have asked for. They are on the broker, where a separate ledger's scripts cannot look."""

import time
from typing import Any

from bcs_sync.ledger import redis_client
from bcs_sync.settings import Settings

# As long as a sync goes without asking whether it may still write.
_FRESH_SECONDS = 0.05

_last: tuple[Settings, float, dict[str, str]] | None = None


def current(settings: Settings) -> dict[str, str]:
    """The reasons, by target."""
    global _last
    last, now = _last, time.monotonic()
    if not last or last[0] is not settings or now - last[1] > _FRESH_SECONDS:
        targets = settings.target_names
        stored: Any = targets and redis_client.connect(settings).mget([f"bcs:throttled:{each}" for each in targets])
        reasons = {target: reason.decode() for target, reason in zip(targets, stored, strict=True) if reason}
        last = _last = settings, now, reasons
    return last[2]


def forget() -> None:
    global _last
    _last = None
