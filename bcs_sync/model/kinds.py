"""The kinds of object, and what sets some of them apart."""

from bcs_sync.model.keys import Key, kind_of

SCHEDULER_KINDS = frozenset({"application", "taskgroup", "deployment", "service", "endpoint", "configmap", "secret"})
EXPORT_SERVICE = "exportservice"
# These belong to the cluster as a whole, and are never deleted.
IP_POOL_KINDS = frozenset({"IPPoolStatic", "IPPoolStaticDetail"})

DNS_NAME = "dns"

# Each with its API group. Any other kind is looked up in the cluster.
KUBERNETES_KINDS = {
    **dict.fromkeys(("Namespace", "Node", "Pod", "Service", "Endpoints", "ConfigMap"), ""),
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"), "apps"),
    **dict.fromkeys(("Job", "CronJob"), "batch"),
}
GAME_KINDS = ("GameDeployment", "GameStatefulSet")
# The watcher adds this field to a pod of a ReplicaSet, whose Deployment the pod itself does not name.
WORKLOAD_FIELD = "_workload"

_NAMESPACED = {*SCHEDULER_KINDS, EXPORT_SERVICE, *KUBERNETES_KINDS, *GAME_KINDS, "Secret"} - {"Namespace", "Node"}


def may_lack_namespace(kind: str) -> bool:
    return kind not in _NAMESPACED


def origin_of(key: Key) -> Key | None:
    """The object without which a derived one would not exist."""
    return Key("service" + key.removeprefix(EXPORT_SERVICE)) if kind_of(key) == EXPORT_SERVICE else None


def pod_kind(*, is_mesos: bool) -> str:
    return "taskgroup" if is_mesos else "Pod"
