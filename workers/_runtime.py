"""What the tasks of one process share: its settings, its sender and its targets' connections."""

from functools import cache

from bcs_sync import _roster
from bcs_sync._broker import Sender
from bcs_sync.settings import Settings, load_settings
from workers._targets import open_target
from workers._targets.base import Target


@cache
def settings() -> Settings:
    return load_settings()


@cache
def sender() -> Sender:
    return Sender(settings())


def current_settings() -> Settings:
    """With the clusters that discovery has found by now."""
    return _roster.current(settings())


_targets: dict[tuple[str, str], Target] = {}


def target(cluster: str, name: str) -> Target:
    """Raises SyncError when there is no such pair."""
    current = current_settings()
    [(found, name)] = current.select(cluster, name)
    known = _targets.get((found.id, name))
    if known is None or known.cluster != found:
        known = _targets[found.id, name] = open_target(current, found, name)
    return known
