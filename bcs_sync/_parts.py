"""Every source and target, by its name in the settings. A class is imported only by a process that uses it."""

SOURCES = {
    "zookeeper": "watcher._mesos:MesosSource",
    "storage": "watcher._storage:StorageSource",
    "kubernetes": "watcher._kubernetes.source:KubernetesSource",
}

# What follows a dot is the `api` in the target's table.
TARGETS = {
    "storage": "workers._targets.storage:StorageTarget",
    "cmdb.pods": "workers._targets.cmdb:CmdbTarget",
    "cmdb.kube": "workers._targets.kube.target:KubeTarget",
    "dns": "workers._targets.dns:DnsTarget",
}

TARGET_NAMES = list(dict.fromkeys(name.partition(".")[0] for name in TARGETS))
# It can be chosen and paused like a target, but keeps no records.
AUTOSCALER = "autoscaler"
