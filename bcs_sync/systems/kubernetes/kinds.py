"""The kinds of a Kubernetes cluster."""

# Each with its API group. Any other kind is looked up in the cluster.
KUBERNETES_KINDS = {
    **dict.fromkeys(("Namespace", "Node", "Pod", "Service", "Endpoints", "ConfigMap"), ""),
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"), "apps"),
    **dict.fromkeys(("Job", "CronJob"), "batch"),
}
GAME_KINDS = ("GameDeployment", "GameStatefulSet")
# The watcher adds this field to a pod of a ReplicaSet, whose Deployment the pod itself does not name.
WORKLOAD_FIELD = "_workload"
