"""What bcs-storage needs to know of kinds."""

from bcs_sync.systems.kubernetes.kinds import GAME_KINDS, KUBERNETES_KINDS
from bcs_sync.systems.mesos.kinds import EXPORT_SERVICE, SCHEDULER_KINDS

_NAMESPACED = {*SCHEDULER_KINDS, EXPORT_SERVICE, *KUBERNETES_KINDS, *GAME_KINDS, "Secret"} - {"Namespace", "Node"}


def may_lack_namespace(kind: str) -> bool:
    return kind not in _NAMESPACED


def pod_kind(*, is_mesos: bool) -> str:
    return "taskgroup" if is_mesos else "Pod"
