"""What the tasks of one process share: its fleet, its sender and its targets' connections."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

from bcs_sync.errors import SyncError
from bcs_sync.fleet.broker import Sender
from bcs_sync.fleet.changes import changes
from bcs_sync.fleet.resolving import Fleet
from bcs_sync.fleet.roster import current_fleet
from bcs_sync.fleet.routes import Pair, ReaderSpec
from bcs_sync.fleet.targets import OpenTarget, open_target
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.planning import PlanLedger
from bcs_sync.model.findings import Text, text_of
from bcs_sync.settings.live import live_settings
from bcs_sync.settings.whole import Settings

_Client = TypeVar("_Client")

_CATCH_UP_SECONDS = 6


class NotOurs(SyncError):
    """This worker's settings have no such cluster or target: not yet, or no longer."""


def settings() -> Settings:
    return live_settings().current


def describe(error: Exception) -> Text:
    """One of Redis's or kombu's."""
    return redis_client.describe_error(settings().redis_servers, error)


def fleet() -> Fleet:
    """With the clusters that discovery has found by now."""
    return current_fleet(settings())


def newest_fleet() -> Fleet:
    """An operator may ask for a task just after an edit, so this waits for a change that is being taken up."""
    live, deadline = live_settings(), time.monotonic() + _CATCH_UP_SECONDS
    while live.role and live.is_outdated() and time.monotonic() < deadline:
        time.sleep(0.2)
    return fleet()


@cache
def sender() -> Sender:
    return Sender(settings().redis_servers, fleet)


@dataclass
class _Clients:
    """Those of one fleet. A task that has begun keeps the one that it took."""

    fleet: Fleet
    targets: dict[Pair, OpenTarget] = field(default_factory=dict)
    autoscalers: dict[str, Any] = field(default_factory=dict)


_clients: _Clients | None = None
_lock = threading.Lock()


def follow_fleet() -> _Clients:
    """Lets go of the clients of whatever has left or changed."""
    global _clients
    if (clients := _clients) and clients.fleet is fleet():
        return clients
    with _lock:
        current = fleet()
        if not _clients or _clients.fleet is not current:
            _clients = _carried_over(_clients, current) if _clients else _Clients(current)
        return _clients


def _carried_over(old: _Clients, current: Fleet) -> _Clients:
    new, changed = _Clients(current), changes(old.fleet, current)
    for pair, known in old.targets.copy().items():
        if pair not in changed.targets:
            route = current.routes[pair]
            is_same = route is old.fleet.routes[pair]
            new.targets[pair] = (
                known if is_same else replace(known, installation=route.installation, cluster=route.cluster)
            )
        elif pair in changed.to_plan:
            # The watcher asks for a plan only when its reader restarts, and we may have served that one as of old.
            with suppress(SyncError):
                PlanLedger(current.redis_servers, *pair).want_plan(reconvert=True)
    new.autoscalers = {name: each for name, each in old.autoscalers.copy().items() if name not in changed.autoscalers}
    return new


def target(cluster: str, name: str) -> OpenTarget:
    """Raises NotOurs when there is no such pair."""
    clients = follow_fleet()
    if known := clients.targets.get((cluster, name)):
        return known
    try:
        [route] = clients.fleet.select(clients.fleet.reader(cluster).cluster.id, name)
    except SyncError as error:
        raise NotOurs(text_of(error)) from None
    if route.pair not in clients.targets:
        clients.targets[route.pair] = open_target(route)
    return clients.targets[route.pair]


def autoscaler(cluster: str, make: Callable[[ReaderSpec], _Client]) -> _Client:
    """Raises NotOurs when that cluster is not autoscaled."""
    clients = follow_fleet()
    if cluster not in clients.autoscalers:
        if not (found := [each for each in clients.fleet.autoscaled() if each.cluster.id == cluster]):
            raise NotOurs(f"{cluster} is not autoscaled")
        clients.autoscalers[cluster] = make(found[0])
    client: _Client = clients.autoscalers[cluster]
    return client
