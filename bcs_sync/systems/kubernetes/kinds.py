"""The kinds of a Kubernetes cluster, and how settings name them. Pure."""

import re
from functools import lru_cache
from typing import NamedTuple

# Each with its API group. No custom kind can be synced under one of these names.
KUBERNETES_KINDS = {
    **dict.fromkeys(("Namespace", "Node", "Pod", "Service", "Endpoints", "ConfigMap"), ""),
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"), "apps"),
    **dict.fromkeys(("Job", "CronJob"), "batch"),
}
# Read unless the settings give `kinds`: those of bcs-k8s-watch's stock filter, Endpoints, and BCS's autoscalers.
USUAL_KINDS = {
    **{kind: group for kind, group in KUBERNETES_KINDS.items() if kind != "ConfigMap"},
    **dict.fromkeys(("PersistentVolume", "PersistentVolumeClaim", "ResourceQuota", "LimitRange"), ""),
    **dict.fromkeys(("ReplicationController", "PodTemplate"), ""),
    "ControllerRevision": "apps",
    "StorageClass": "storage.k8s.io",
    "HorizontalPodAutoscaler": "autoscaling",
}
CLUSTER_SCOPED = ("Namespace", "Node", "PersistentVolume", "StorageClass")  # of those
# Controllers make and unmake these all the time, so the brake never holds one that has gone.
MADE_BY_CONTROLLERS = {
    *("Pod", "ReplicaSet", "Job", "Endpoints", "EndpointSlice", "ControllerRevision", "Node"),
    *("Lease", "CSINode", "CSIStorageCapacity", "VolumeAttachment", "CertificateSigningRequest", "Event"),
}
GAME_KINDS, GAME_GROUP = ("GameDeployment", "GameStatefulSet"), "tkex.tencent.com"
# The watcher adds this field to a pod, for the workloads above it that the pod itself does not name.
WORKLOAD_FIELD = "_workload"
EVENT = "Event"
# A `*` never stands for these. Secrets and ConfigMaps hold passwords, and Events are a log.
ONLY_BY_NAME = ("Secret", "ConfigMap", EVENT)
# Kinds in the groups of USUAL_PATTERNS that can hold the contents of a Secret or a ConfigMap: kubefed's templates,
# and what the Mesos scheduler keeps in an API server.
COPIES_OF_SECRETS = (
    *("FederatedSecret", "FederatedConfigMap"),
    *("BcsSecret", "BcsConfigMap", "Task", "TaskGroup", "Version", "BcsTransaction", "BcsDaemonset"),
)

_CORE = "core"
_GROUP = r"[A-Za-z0-9.-]{1,253}"


class KindEntry(NamedTuple):
    """Kind, Kind.group, or a pattern: *.group, *.group/version or Kind.group/version."""

    kind: str
    group: str | None  # empty for the core group
    version: str

    @property
    def is_pattern(self) -> bool:
        return self.kind == "*" or bool(self.version)

    def covers(self, kind: str, group: str | None, version: str = "") -> bool:
        """What is unknown of the kind counts as equal, but a pattern needs its group."""
        if self.kind.lower() not in ("*", kind.lower()):
            return False
        if self.is_pattern:
            return group == self.group and (not version or self.version in ("", version))
        return None in (group, self.group) or group == self.group


GAME_PATTERNS = tuple(KindEntry(kind, GAME_GROUP, "") for kind in GAME_KINDS)
# Usual too, in the clusters that have them.
USUAL_PATTERNS = (
    # BCS's own services read these from storage.
    *GAME_PATTERNS,
    KindEntry("GeneralPodAutoscaler", "autoscaling.tkex.tencent.com", ""),
    KindEntry("MultiClusterResourceQuota", "federation.bkbcs.tencent.com", ""),
    # The stock filter has these. Kubernetes serves the first up to 1.21.
    KindEntry("Ingress", "extensions", "v1beta1"),
    *(KindEntry("*", "bkbcs.tencent.com", version) for version in ("v1", "v2")),
    *(KindEntry("*", f"{name}.kubefed.io", "v1beta1") for name in ("core", "types")),
    *(KindEntry("*", f"{name}.kubefed.io", "v1alpha1") for name in ("core", "multiclusterdns", "scheduling")),
)
_SPELLINGS = {kind.lower(): kind for kind in (*USUAL_KINDS, *ONLY_BY_NAME, *(each.kind for each in USUAL_PATTERNS))}


@lru_cache(maxsize=4096)
def entry_of(text: str) -> KindEntry:
    name, _, version = text.partition("/")
    kind, _, group = name.partition(".")
    return KindEntry(kind, "" if group == _CORE else group or None, version)


def checked_kind(text: str) -> str:
    if not re.fullmatch(rf"[A-Za-z][A-Za-z0-9]{{0,62}}(\.{_GROUP})?", text):
        raise ValueError("expected Kind or Kind.group, such as Ingress.networking.k8s.io")
    kind, dot, group = text.partition(".")
    return _SPELLINGS.get(kind.lower(), kind[0].upper() + kind[1:]) + dot + group.lower()


def checked_entry(text: str) -> str:
    if match := re.fullmatch(r"([^*/]+\.[^*/]+)/([A-Za-z0-9-]{1,63})/?", text):
        if entry_of(kind := checked_kind(match[1])).kind in ("Secret", EVENT):
            raise ValueError(f"write {entry_of(kind).kind} without a version")
        return f"{kind}/{match[2].lower()}"
    if "*" not in text:
        return checked_kind(text)
    if not re.fullmatch(rf"\*\.{_GROUP}(/[A-Za-z0-9-]{{1,63}})?", text := text.rstrip("/")):
        raise ValueError("a pattern is *.group or *.group/version, such as *.tkex.tencent.com")
    return text.lower()


def full_name(kind: str, group: str) -> str:
    return f"{kind}.{group or _CORE}"


def may_be_usual(text: str) -> bool:
    """Whether an entry can stand for a kind of USUAL_PATTERNS. A bare name that none of them spells is a slip."""
    kind, group, _ = entry_of(text)
    if group is None:
        return any(each.kind == kind for each in USUAL_PATTERNS)
    return any(each.group == group and (each.kind == kind or "*" in (each.kind, kind)) for each in USUAL_PATTERNS)
