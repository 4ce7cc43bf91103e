"""The names that an operator may give a kind: its own in any case, and kubectl's plural and short ones."""

from collections.abc import Collection

# Kubernetes's own kinds. The API server tells kubectl their short names, but most commands here ask none.
_SHORT_NAMES = {
    "ConfigMap": "cm",
    "CronJob": "cj",
    "DaemonSet": "ds",
    "Deployment": "deploy",
    "Endpoints": "ep",
    "Namespace": "ns",
    "Node": "no",
    "Pod": "po",
    "ReplicaSet": "rs",
    "Service": "svc",
    "StatefulSet": "sts",
    "CertificateSigningRequest": "csr",
    "CustomResourceDefinition": "crd",
    "Event": "ev",
    "Ingress": "ing",
    "HorizontalPodAutoscaler": "hpa",
    "LimitRange": "limits",
    "NetworkPolicy": "netpol",
    "PriorityClass": "pc",
    "PersistentVolume": "pv",
    "PersistentVolumeClaim": "pvc",
    "PodDisruptionBudget": "pdb",
    "StorageClass": "sc",
    "ReplicationController": "rc",
    "ResourceQuota": "quota",
    "ServiceAccount": "sa",
}
_BY_SHORT_NAME = {short: kind.lower() for kind, short in _SHORT_NAMES.items()} | {"crds": "customresourcedefinition"}
KUBERNETES_OWN = (*_SHORT_NAMES, "Job", "Secret")
_PLURAL_ENDINGS = (("ies", "y"), ("es", ""), ("s", ""))
# As in "deployment.apps". Another group may have another kind of the same name.
_GROUPS = {"apps": ("daemonset", "deployment", "replicaset", "statefulset"), "batch": ("cronjob", "job")}


def readings(word: str) -> list[str]:
    """The kinds that a word may mean, in lower case, the likeliest first."""
    word = word.strip().lower()
    name, _, group = word.partition(".")
    if group in _GROUPS:
        return [word, *(each for each in readings(name) if each in _GROUPS[group])]
    if word in _BY_SHORT_NAME:
        return [word, _BY_SHORT_NAME[word]]
    return [
        word,
        *(word.removesuffix(plural) + singular for plural, singular in _PLURAL_ENDINGS if word.endswith(plural)),
    ]


def kind_meant(word: str, kinds: Collection[str]) -> str | None:
    """A fleet may have both Mesos's `service` and Kubernetes's `Service`. kubectl's names then mean the second."""
    if word.strip() in kinds:
        return word.strip()
    return next((kind for each in readings(word) for kind in sorted(kinds) if kind.lower() == each), None)
