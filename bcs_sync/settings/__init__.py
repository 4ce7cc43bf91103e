"""The settings file and the environment, read and validated."""

from bcs_sync.settings._loading import load_settings
from bcs_sync.settings._models import Cluster, Cmdb, Flower, Guard, Metrics, Settings, Storage

__all__ = ["Cluster", "Cmdb", "Flower", "Guard", "Metrics", "Settings", "Storage", "load_settings"]
