"""Every source and target, by its name in the settings. A class is imported only by a process that uses it."""

SOURCES = {
    "zookeeper": "bcs_sync.systems.mesos.source:MesosSource",
    "storage": "bcs_sync.systems.storage.source:StorageSource",
    "kubernetes": "bcs_sync.systems.kubernetes.source:KubernetesSource",
}

# What follows a dot is the `api` in the target's table.
TARGETS = {
    "storage": "bcs_sync.systems.storage.target:StorageTarget",
    "cmdb.pods": "bcs_sync.systems.cmdb.pods.target:CmdbTarget",
    "cmdb.kube": "bcs_sync.systems.cmdb.kube.target:KubeTarget",
    "dns": "bcs_sync.systems.dns.target:DnsTarget",
}

TARGET_NAMES = list(dict.fromkeys(name.partition(".")[0] for name in TARGETS))
# It can be chosen and paused like a target, but keeps no records.
AUTOSCALER = "autoscaler"
