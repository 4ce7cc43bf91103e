"""Opens the targets that `bcs_sync._parts` lists."""

from collections.abc import Iterable
from pkgutil import resolve_name

from bcs_sync.api.target import Target
from bcs_sync.settings import Cluster, Settings
from bcs_sync.settings.plugins import TARGETS


def target_type(settings: Settings, name: str) -> type[Target]:
    found: type[Target] = resolve_name(TARGETS.get(name) or TARGETS[f"{name}.{getattr(settings, name).api}"])
    return found


def open_target(settings: Settings, cluster: Cluster, name: str) -> Target:
    return target_type(settings, name)(settings, cluster)


def kinds_in(settings: Settings, pairs: Iterable[tuple[Cluster, str]]) -> set[str]:
    return {kind for cluster, name in pairs for kind in target_type(settings, name).kinds_of(cluster)}
