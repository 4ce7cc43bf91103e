"""The targets, by their name in the settings."""

from workers._targets.base import Target
from workers._targets.cmdb import CmdbTarget
from workers._targets.storage import StorageTarget

TARGETS: dict[str, type[Target]] = {target.name: target for target in (StorageTarget, CmdbTarget)}
