"""What bcs-storage needs to know of kinds."""

from bcs_sync.api import Cluster
from bcs_sync.systems.kubernetes.kinds import GAME_KINDS, KUBERNETES_KINDS
from bcs_sync.systems.mesos.settings import EXPORT_SERVICE, IP_POOL_KINDS, SCHEDULER_KINDS

_NAMESPACED = {*SCHEDULER_KINDS, EXPORT_SERVICE, *KUBERNETES_KINDS, *GAME_KINDS, "Secret"} - {"Namespace", "Node"}

# Kubernetes's own, past and present, and those that some release of bcs-k8s-watch has sent.
_KNOWN = (
    *("Namespace", "Node", "Pod", "Service", "Endpoints", "EndpointSlice", "ConfigMap", "Secret", "ServiceAccount"),
    *("PersistentVolume", "PersistentVolumeClaim", "ResourceQuota", "LimitRange", "PodTemplate", "Event"),
    *("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "ControllerRevision"),
    *("Job", "CronJob", "HorizontalPodAutoscaler", "PodDisruptionBudget", "PodSecurityPolicy", "PriorityClass"),
    *("Ingress", "IngressClass", "NetworkPolicy", "Lease", "RuntimeClass", "CertificateSigningRequest"),
    *("StorageClass", "VolumeAttachment", "CSIDriver", "CSINode", "CustomResourceDefinition", "APIService"),
    *("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"),
    *("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
    *("GameDeployment", "GameStatefulSet", "HookRun", "HookTemplate", "GeneralPodAutoscaler", "BcsLogConfig"),
)


def may_lack_namespace(kind: str) -> bool:
    return kind not in _NAMESPACED


def pod_kind(*, is_mesos: bool) -> str:
    return "taskgroup" if is_mesos else "Pod"


def other_kinds(cluster: Cluster) -> tuple[str, ...]:
    """Those of which another writer may have left records. Storage cannot list the kinds that it has."""
    return () if cluster.is_mesos else (*_KNOWN, *IP_POOL_KINDS)
