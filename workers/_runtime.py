"""What the tasks of one process share: its settings, its sender and its targets' connections."""

from functools import cache

from bcs_sync._broker import Sender
from bcs_sync.settings import Settings, load_settings
from workers._targets import TARGETS
from workers._targets.base import Target


@cache
def settings() -> Settings:
    return load_settings()


@cache
def sender() -> Sender:
    return Sender(settings())


@cache
def target(cluster: str, name: str) -> Target:
    """Raises SyncError when the settings have no such pair."""
    [(found, name)] = settings().select(cluster, name)
    return TARGETS[name](settings(), found)
