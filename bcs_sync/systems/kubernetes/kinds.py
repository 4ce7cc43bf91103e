"""The kinds of a Kubernetes cluster, and how settings name them. Pure."""

import re
from typing import NamedTuple

# Each with its API group. Any other kind is looked up in the cluster.
KUBERNETES_KINDS = {
    **dict.fromkeys(("Namespace", "Node", "Pod", "Service", "Endpoints", "ConfigMap"), ""),
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"), "apps"),
    **dict.fromkeys(("Job", "CronJob"), "batch"),
}
GAME_KINDS = ("GameDeployment", "GameStatefulSet")
# The watcher adds this field to a pod, for the workloads above it that the pod itself does not name.
WORKLOAD_FIELD = "_workload"
EVENT = "Event"
# A pattern never finds these. Secrets are read only when they are named, and Events are a log.
ONLY_BY_NAME = ("Secret", EVENT)

_USUAL = {kind.lower(): kind for kind in (*KUBERNETES_KINDS, *GAME_KINDS, *ONLY_BY_NAME, "Ingress")}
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


def entry_of(text: str) -> KindEntry:
    name, _, version = text.partition("/")
    kind, _, group = name.partition(".")
    return KindEntry(kind, "" if group == _CORE else group or None, version)


def checked_kind(text: str) -> str:
    if not re.fullmatch(rf"[A-Za-z][A-Za-z0-9]{{0,62}}(\.{_GROUP})?", text):
        raise ValueError("expected Kind or Kind.group, such as Ingress.networking.k8s.io")
    kind, dot, group = text.partition(".")
    return _USUAL.get(kind.lower(), kind[0].upper() + kind[1:]) + dot + group.lower()


def checked_entry(text: str) -> str:
    if match := re.fullmatch(r"([^*/]+\.[^*/]+)/([A-Za-z0-9-]{1,63})/?", text):
        if entry_of(kind := checked_kind(match[1])).kind in ONLY_BY_NAME:
            raise ValueError(f"write {entry_of(kind).kind} without a version")
        return f"{kind}/{match[2].lower()}"
    if "*" not in text:
        return checked_kind(text)
    if not re.fullmatch(rf"\*\.{_GROUP}(/[A-Za-z0-9-]{{1,63}})?", text := text.rstrip("/")):
        raise ValueError("a pattern is *.group or *.group/version, such as *.tkex.tencent.com")
    return text.lower()


def full_name(kind: str, group: str) -> str:
    return f"{kind}.{group or _CORE}"
