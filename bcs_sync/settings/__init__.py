"""The settings file and the environment, read and validated."""

from bcs_sync.settings.clusters import Cluster
from bcs_sync.settings.history import History
from bcs_sync.settings.loading import load_settings
from bcs_sync.settings.tables import Flower, Guard, Metrics
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.cmdb.settings import Cmdb
from bcs_sync.systems.dns.settings import Dns
from bcs_sync.systems.mesos.settings import AutoscalerTable as Autoscaler
from bcs_sync.systems.storage.settings import Storage

__all__ = [
    "Autoscaler",
    "Cluster",
    "Cmdb",
    "Dns",
    "Flower",
    "Guard",
    "History",
    "Metrics",
    "Settings",
    "Storage",
    "load_settings",
]
