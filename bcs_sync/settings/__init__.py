"""The settings file and the environment, read and validated."""

from bcs_sync.api.cluster import Cluster
from bcs_sync.settings.loading import load_settings
from bcs_sync.settings.whole import Settings

__all__ = ["Cluster", "Settings", "load_settings"]
