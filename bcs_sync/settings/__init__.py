"""The settings file and the environment, read and validated."""

from bcs_sync.settings._clusters import Cluster
from bcs_sync.settings._loading import load_settings
from bcs_sync.settings._models import Autoscaler, Cmdb, Dns, Flower, Guard, Metrics, Storage
from bcs_sync.settings._whole import Settings

__all__ = ["Autoscaler", "Cluster", "Cmdb", "Dns", "Flower", "Guard", "Metrics", "Settings", "Storage", "load_settings"]
