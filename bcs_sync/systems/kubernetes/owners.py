"""Which Deployment each ReplicaSet belongs to, and which custom workload is above those or a StatefulSet."""

from collections.abc import Callable, Collection, Set

from bcs_sync.model.keys import Key, kind_of, make_key
from bcs_sync.net.http import BadStatus
from bcs_sync.systems.decoding import text_at
from bcs_sync.systems.kubernetes.objects import group_of
from bcs_sync.systems.kubernetes.tasks import Task
from bcs_sync.systems.kubernetes.wire import FORBIDDEN, Json


def _owners(value: Json | None) -> list[Json]:
    """Its controller, or all its owners if none controls it."""
    references = value and value["metadata"].get("ownerReferences")
    owners = [each for each in references if isinstance(each, dict)] if isinstance(references, list) else []
    return [each for each in owners if each.get("controller")] or owners


def has_controller(value: Json) -> bool:
    return any(each.get("controller") for each in _owners(value))


def _owner(value: Json | None, kind: str) -> str | None:
    """Its name, where that is of Kubernetes's own `kind`."""
    for owner in _owners(value):
        if owner.get("kind") == kind and group_of(text_at(owner, "apiVersion")) in ("apps", "extensions"):
            return text_at(owner, "name") or None
    return None


def kinds_above_pods(custom: Collection[str]) -> set[str]:
    """Those that lead from a pod to its workload, given the kinds of custom workloads."""
    return {"ReplicaSet", "Deployment", "StatefulSet"} if custom else {"ReplicaSet"}


class Owners:
    def __init__(self, find: Callable[[str, str, str], Task[Json | None]] | None, custom: Collection[str] = ()) -> None:
        """`find` fetches an object by its kind, namespace and name. Without it, no pod is told of a workload.

        `custom` are the kinds of custom workloads.
        """
        self.kinds = kinds_above_pods(custom) if find else set()  # those to be noted
        self.have_changed = False  # a pod would now get another answer, and must be read again
        self._find, self._custom = find, custom
        self._forbidden: set[str] = set()
        # What each belongs to: nothing, a Deployment's kind and name, or a custom workload's with its API version.
        # A deleted one stays until the next list, since its pods outlive it for a moment.
        self._above: dict[Key, tuple[str, ...]] = {}
        self._told: set[Key] = set()

    def note(self, key: Key, value: Json) -> None:
        before, self._above[key] = self._above.get(key, ()), self._owner_in(kind_of(key), value)
        self.have_changed |= key in self._told and before != self._above[key]

    def keep_only(self, kind: str, listed: Set[Key]) -> None:
        self._above = {key: each for key, each in self._above.items() if key in listed or kind_of(key) != kind}

    def forget_answers(self) -> None:
        """Every pod is about to ask again."""
        self._told, self.have_changed, self._forbidden = set(), False, set()

    def workload_of(self, pod: Json) -> Task[list[str] | None]:
        """A kind and a name, or [] for a ReplicaSet that has no Deployment. A custom workload follows, if there is one.

        None if the pod's own owner says it all, or has a ReplicaSet that we cannot read. The target then goes by
        its labels.
        """
        namespace = pod["metadata"].get("namespace", "")
        if self._custom and (name := _owner(pod, "StatefulSet")):
            custom = yield from self._owner_of("StatefulSet", namespace, name)
            return ["StatefulSet", name, *custom] if custom else None
        if (name := _owner(pod, "ReplicaSet")) is None:
            return None
        match (yield from self._owner_of("ReplicaSet", namespace, name)):
            case None:
                return None
            case (kind, deployment):
                custom = (yield from self._owner_of(kind, namespace, deployment)) if self._custom else None
                return [kind, deployment, *(custom or ())]
            case other:
                return ["", "", *other] if other else []

    def _owner_of(self, kind: str, namespace: str, name: str) -> Task[tuple[str, ...] | None]:
        key = make_key(kind, namespace, name)
        # Its event may be just behind the pod's.
        if self._find and key not in self._above and kind not in self._forbidden:
            try:
                found = yield from self._find(kind, namespace, name)
                self._above.setdefault(key, self._owner_in(kind, found))
            except BadStatus as error:
                if error.status == FORBIDDEN:
                    self._forbidden.add(kind)
        self._told.add(key)
        return self._above.get(key)

    def _owner_in(self, kind: str, value: Json | None) -> tuple[str, ...]:
        match _owners(value) if self._custom else None:
            case [{"kind": str(custom), "name": str(name), "apiVersion": str(version)}] if custom in self._custom:
                return custom, name, version
        deployment = _owner(value, "Deployment") if kind == "ReplicaSet" else None
        return ("Deployment", deployment) if deployment else ()
