"""What the tasks of one process share: its settings, its sender and its targets' connections."""

from functools import cache

from bcs_sync.fleet import roster_store
from bcs_sync.fleet.broker import Sender
from bcs_sync.fleet.targets import OpenTarget, open_target
from bcs_sync.settings import Settings, load_settings


@cache
def settings() -> Settings:
    return load_settings()


@cache
def sender() -> Sender:
    return Sender(settings())


def current_settings() -> Settings:
    """With the clusters that discovery has found by now."""
    return roster_store.current(settings())


_targets: dict[tuple[str, str], OpenTarget] = {}


def target(cluster: str, name: str) -> OpenTarget:
    """Raises SyncError when there is no such pair."""
    current = current_settings()
    [(found, name)] = current.select(cluster, name)
    known = _targets.get((found.id, name))
    if known is None or known.cluster != found:
        known = _targets[found.id, name] = open_target(current, found, name)
    return known
