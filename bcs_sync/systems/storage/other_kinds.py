"""The kinds of which another writer may have left records. Storage cannot list the kinds that it has."""

from bcs_sync.api import Cluster
from bcs_sync.systems.mesos.kinds import IP_POOL_KINDS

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


def other_kinds(cluster: Cluster) -> tuple[str, ...]:
    return () if cluster.is_mesos else (*_KNOWN, *IP_POOL_KINDS)
