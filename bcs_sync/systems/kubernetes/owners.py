"""Which Deployment each ReplicaSet belongs to."""

from collections.abc import Callable, Set
from typing import Any

from bcs_sync.model.keys import Key, make_key, split_key
from bcs_sync.net.http import BadStatus
from bcs_sync.systems.kubernetes.objects import group_of
from bcs_sync.systems.kubernetes.tasks import Task

Json = dict[str, Any]

_FORBIDDEN = 403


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
    def __init__(self, find: Callable[[str, str], Task[Json | None]]) -> None:
        """`find` fetches a ReplicaSet by its namespace and name."""
        self.have_changed = False  # a pod would now get another answer, and must be read again
        self._find, self._may_find = find, True
        # A deleted ReplicaSet stays until the next list, since its pods outlive it for a moment.
        self._deployments: dict[Key, str | None] = {}
        self._told: set[Key] = set()

    def note(self, key: Key, replica_set: Json) -> None:
        before, self._deployments[key] = self._deployments.get(key), _owner(replica_set, "Deployment")
        self.have_changed |= key in self._told and before != self._deployments[key]

    def keep_only(self, listed: Set[Key]) -> None:
        self._deployments = {key: name for key, name in self._deployments.items() if key in listed}

    def forget_answers(self) -> None:
        """Every pod is about to ask again."""
        self._told, self.have_changed, self._may_find = set(), False, True

    def workload_of(self, pod: Json) -> Task[list[str] | None]:
        """A kind and a name, or [] for a ReplicaSet that has no Deployment.

        None for a pod without a ReplicaSet, or with one that we cannot read. The target then goes by its labels.
        """
        if (name := _owner(pod, "ReplicaSet")) is None:
            return None
        key = make_key("ReplicaSet", pod["metadata"].get("namespace", ""), name)
        if key not in self._deployments and self._may_find:  # its event may be just behind the pod's
            try:
                found = yield from self._find(*split_key(key)[1:])
                self._deployments.setdefault(key, _owner(found, "Deployment"))
            except BadStatus as error:
                self._may_find = error.status != _FORBIDDEN
        self._told.add(key)
        if key not in self._deployments:
            return None
        return ["Deployment", deployment] if (deployment := self._deployments[key]) else []
