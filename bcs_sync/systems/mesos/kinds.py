"""The kinds of a Mesos cluster."""

SCHEDULER_KINDS = frozenset({"application", "taskgroup", "deployment", "service", "endpoint", "configmap", "secret"})
EXPORT_SERVICE = "exportservice"
# These belong to the cluster as a whole, and are never deleted.
IP_POOL_KINDS = frozenset({"IPPoolStatic", "IPPoolStaticDetail"})
