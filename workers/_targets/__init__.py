"""The targets, by their name in the settings."""

from collections.abc import Iterable

from bcs_sync.settings import Cluster
from workers._targets.base import Target
from workers._targets.cmdb import CmdbTarget
from workers._targets.storage import StorageTarget

TARGETS: dict[str, type[Target]] = {target.name: target for target in (StorageTarget, CmdbTarget)}


def kinds_in(pairs: Iterable[tuple[Cluster, str]]) -> set[str]:
    return {kind for cluster, target in pairs for kind in TARGETS[target].kinds_of(cluster)}
