"""This process's Fleet. It is resolved anew only when the settings, a listing or a cluster's memory has changed."""

import threading
from typing import NamedTuple

from bcs_sync.database.memory import ClusterMemory
from bcs_sync.fleet import roster_store
from bcs_sync.fleet.resolving import Fleet, Listings, resolve
from bcs_sync.fleet.roster import Roster
from bcs_sync.settings.whole import Settings


class _Resolved(NamedTuple):
    roster: Roster
    inputs: tuple[Listings, dict[str, ClusterMemory]]
    fleet: Fleet


_last: _Resolved | None = None
_lock = threading.Lock()


def current_fleet(settings: Settings) -> Fleet:
    """With the clusters that the watchers know now. Every task asks."""
    return fleet_of(settings, roster_store.latest(settings.redis_servers))


def fleet_of(settings: Settings, roster: Roster, *, first: Fleet | None = None) -> Fleet:
    """`first` is one that a command has resolved by itself. What has not changed since is taken from it."""
    global _last
    with _lock:
        is_same_file = _last and _last.fleet.settings is settings
        if _last and is_same_file and _last.roster is roster:
            return _last.fleet
        inputs, fleet = (roster.listings(), roster.memories), _last.fleet if _last else first
        if not (fleet and _last and is_same_file and _last.inputs == inputs):
            fleet = resolve(settings, *inputs, previous=fleet)
        _last = _Resolved(roster, inputs, fleet)
        return fleet
