"""Which Deployment each ReplicaSet belongs to. The ReplicaSets' thread writes it, and the pods' thread reads it."""

from collections.abc import Callable, Set
from typing import Any

from bcs_sync.model.keys import Key, make_key, split_key
from bcs_sync.systems.kubernetes.objects import group_of

Json = dict[str, Any]


def _owner(value: Json | None, kind: str) -> str | None:
    """The name of its controller, or of any owner if none controls it, where that is of Kubernetes's own `kind`."""
    references = value and value["metadata"].get("ownerReferences")
    owners = [each for each in references if isinstance(each, dict)] if isinstance(references, list) else []
    for owner in [each for each in owners if each.get("controller")] or owners:
        match owner:
            case {"apiVersion": str(version), "name": str(name)} if owner.get("kind") == kind:
                if group_of(version) in ("apps", "extensions"):
                    return name
    return None


class Owners:
    def __init__(self) -> None:
        # A deleted ReplicaSet stays until the next list, since its pods outlive it for a moment.
        self._deployments: dict[Key, str | None] = {}
        self._told: set[Key] = set()

    def note(self, key: Key, replica_set: Json) -> bool:
        """True when a pod has been given another answer, and must be read again."""
        before, self._deployments[key] = self._deployments.get(key), _owner(replica_set, "Deployment")
        return key in self._told and before != self._deployments[key]

    def keep_only(self, listed: Set[Key]) -> None:
        self._deployments = {key: name for key, name in self._deployments.copy().items() if key in listed}
        self._told = set()

    def workload_of(self, pod: Json, find: Callable[[str, str], Json | None]) -> list[str] | None:
        """A kind and a name; [] for a ReplicaSet that has no Deployment, and None for a pod without a ReplicaSet."""
        if (name := _owner(pod, "ReplicaSet")) is None:
            return None
        key = make_key("ReplicaSet", pod["metadata"].get("namespace", ""), name)
        self._told.add(key)
        if key not in self._deployments:  # its event may be just behind the pod's
            found = _owner(find(*split_key(key)[1:]), "Deployment")
            self._deployments.setdefault(key, found)
        return ["Deployment", deployment] if (deployment := self._deployments.get(key)) else []
