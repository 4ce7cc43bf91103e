"""Which held records an operator's approval covers, and what became of them.

A request may wait long for a worker, and a review may be hours old. So an approval never means "all that is held now".
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from celery import current_task

from bcs_sync.errors import SyncError
from bcs_sync.fleet.routes import Pair
from bcs_sync.ledger import clock
from bcs_sync.model.findings import Finding
from bcs_sync.model.holds import Hold, with_fingerprint
from bcs_sync.model.keys import Key
from workers import shared
from workers.reconcile.repairs import Repairs

# When the request was given, in seconds on the fleet's clock.
GIVEN_HEADER = "bcs_given_at"


@dataclass
class Approval:
    """Of one target. A reconciliation that approves nothing has no `keys`."""

    keys: Set[Key] = frozenset()
    names: dict[str, list[Key]] = field(default_factory=dict)  # for the audit log

    def note(self, repairs: Repairs, unwritten: Set[Key]) -> None:
        along = {each for address in repairs.replace & unwritten for each in repairs.replacing[address]}
        deleted, replaced = repairs.by_action()["delete"], repairs.remade
        waiting = (unwritten | along) & {*self.keys, *deleted, *replaced}
        names = {"deleted": deleted - waiting, "replaced": replaced - waiting, "waiting": waiting}
        self.names = {name: sorted(keys) for name, keys in names.items()}


def note_when_given(headers: dict[str, Any], **_: Any) -> None:
    """For Celery's signal `before_task_publish`."""
    headers.setdefault(GIVEN_HEADER, clock.now(shared.settings().redis_servers))


def when_given() -> float:
    """Of the task that this thread runs. A Celery client without our app does not say, so then it is now."""
    given = current_task.request.get(GIVEN_HEADER) if current_task else None
    return given if isinstance(given, float) else float("inf")


def approvals(
    holds: Mapping[Pair, Mapping[Key, Hold]], *, given_at: float, reviewed: str | None, at_most: int | None
) -> dict[Pair, Approval]:
    """The records with the fingerprint `reviewed`, or else those that were held at `given_at`."""
    if reviewed is None:
        covered = {
            pair: {key for key, hold in held.items() if hold.since <= given_at * 1000} for pair, held in holds.items()
        }
    else:
        covered = {pair: with_fingerprint(*pair, held, reviewed) for pair, held in holds.items()}
        if not any(covered.values()):
            raise SyncError(Finding("not-as-reviewed", fingerprint=reviewed))
    if len(holders := sorted({cluster for (cluster, _), keys in covered.items() if keys})) > 1:
        raise SyncError(Finding("several-hold", clusters=holders))
    for pair, keys in covered.items():
        if at_most is not None and len(keys) > at_most:
            raise SyncError(Finding("more-than-approved", *pair, count=len(keys), at_most=at_most))
    return {pair: Approval(keys) for pair, keys in covered.items() if keys}
