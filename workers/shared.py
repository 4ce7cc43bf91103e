"""What the tasks of one process share: its settings, its sender and its targets' connections."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

from bcs_sync.errors import SyncError
from bcs_sync.fleet import roster_store
from bcs_sync.fleet.broker import Sender
from bcs_sync.fleet.site import basis_of_clients
from bcs_sync.fleet.targets import OpenTarget, open_target
from bcs_sync.ledger.planning import PlanLedger
from bcs_sync.settings import Cluster, Settings
from bcs_sync.settings.live import live_settings

_Client = TypeVar("_Client")

_CATCH_UP_SECONDS = 6


class NotOurs(SyncError):
    """This worker's settings have no such cluster or target: not yet, or no longer."""


def settings() -> Settings:
    return live_settings().current


@cache
def sender() -> Sender:
    return Sender(settings(), settings)


def current_settings() -> Settings:
    """With the clusters that discovery has found by now."""
    return roster_store.current(settings())


def newest_settings() -> Settings:
    """An operator may ask for a task just after an edit, so this waits for a change that is being taken up."""
    live, deadline = live_settings(), time.monotonic() + _CATCH_UP_SECONDS
    while live.role and live.is_outdated() and time.monotonic() < deadline:
        time.sleep(0.2)
    return current_settings()


@dataclass
class _Clients:
    """Those of one version of the settings. A task that has begun keeps the one that it took."""

    settings: Settings
    targets: dict[tuple[str, str], OpenTarget] = field(default_factory=dict)
    autoscalers: dict[str, tuple[Cluster, Any]] = field(default_factory=dict)


_clients: _Clients | None = None
_lock = threading.Lock()


def follow_settings() -> _Clients:
    """Lets go of the clients of whatever has left or changed."""
    global _clients
    if (clients := _clients) and clients.settings is current_settings():
        return clients
    with _lock:
        current = current_settings()
        if not _clients or _clients.settings is not current:
            _clients = _carried_over(_clients, current) if _clients else _Clients(current)
        return _clients


def _carried_over(old: _Clients, current: Settings) -> _Clients:
    new, clusters = _Clients(current), {each.id: each for each in current.clusters}
    is_same_site = basis_of_clients(old.settings) == basis_of_clients(current)
    for (name, target), known in old.targets.copy().items():
        if not (cluster := clusters.get(name)) or target not in current.targets_of(cluster):
            continue
        if cluster == known.cluster and is_same_site:
            new.targets[name, target] = replace(known, settings=current)
        elif (
            getattr(current, target, None) != getattr(old.settings, target, None)
            or cluster.model_copy(update={"former_biz_ids": known.cluster.former_biz_ids}) != known.cluster
        ):
            # The records may have to change. The watcher asks for a plan only when a cluster changes, and we may have
            # served that one with the old settings.
            with suppress(SyncError):
                PlanLedger(current.redis_servers, name, target).want_plan()
    autoscaled = {each.id: each for each in current.autoscaled()} if is_same_site else {}
    new.autoscalers = {name: each for name, each in old.autoscalers.copy().items() if autoscaled.get(name) == each[0]}
    return new


def target(cluster: str, name: str) -> OpenTarget:
    """Raises NotOurs when there is no such pair."""
    clients = follow_settings()
    if known := clients.targets.get((cluster, name)):
        return known
    try:
        [(found, name)] = clients.settings.select(clients.settings.cluster(cluster).id, name)
    except SyncError as error:
        raise NotOurs(str(error)) from None
    if (found.id, name) not in clients.targets:
        clients.targets[found.id, name] = open_target(clients.settings, found, name)
    return clients.targets[found.id, name]


def autoscaler(cluster: str, make: Callable[[Settings, Cluster], _Client]) -> _Client:
    """Raises NotOurs when that cluster is not autoscaled."""
    clients = follow_settings()
    if cluster not in clients.autoscalers:
        if not (found := [each for each in clients.settings.autoscaled() if each.id == cluster]):
            raise NotOurs(f"{cluster} is not autoscaled")
        clients.autoscalers[cluster] = found[0], make(clients.settings, found[0])
    client: _Client = clients.autoscalers[cluster][1]
    return client
