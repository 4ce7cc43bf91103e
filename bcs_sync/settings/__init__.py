"""The settings file and the environment, read and validated."""

from bcs_sync.settings.clusters import Cluster
from bcs_sync.settings.loading import load_settings
from bcs_sync.settings.tables import Autoscaler, Cmdb, Dns, Flower, Guard, Metrics, Storage
from bcs_sync.settings.whole import Settings

__all__ = ["Autoscaler", "Cluster", "Cmdb", "Dns", "Flower", "Guard", "Metrics", "Settings", "Storage", "load_settings"]
