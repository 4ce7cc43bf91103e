"""The deletion guard: is an absence too large, or too odd, to act on without an operator?"""

from collections.abc import Iterable, Set

from bcs_sync.model.keys import Key
from bcs_sync.model.kinds import origin_of
from bcs_sync.model.objects import Coverage
from bcs_sync.settings.tables import Guard


def reason_to_hold(guard: Guard, coverage: Coverage, *, kind: str, count: int, total: int) -> str | None:
    """Why `count` inferred deletions out of `total` must wait, or None when they may go."""
    if kind in coverage.absent:
        return coverage.absent[kind]
    if count > guard.max_count and count * 100 > total * guard.max_percent:
        return f"{count} of {max(count, total)} would go, and the limit is {guard.max_percent:g}%"
    return None


def with_origin_held(deletions: Iterable[Key], held: Set[Key]) -> set[Key]:
    """A derived record stays for as long as the object that it comes from."""
    return {key for key in deletions if origin_of(key) in held}
