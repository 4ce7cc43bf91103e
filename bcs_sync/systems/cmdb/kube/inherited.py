"""Pods that another tool recorded. Remaking one changes its id, so that is put off. Pure."""

import orjson

from bcs_sync.api.target import digest_of
from bcs_sync.systems.cmdb.kube.fields import DUPLICATE, HOLDER, POD, WRONG_HOST, Json, digest

# Each pod that we make has this, so CMDB itself knows which are ours. Upstream sends no QoS class, and a tool that
# does sends a real one. CMDB keeps an empty text, which says nothing false of the pod.
OUR_MARK = {"qos_class": ""}
# Not CMDB's field: a stored pod that stays as long as it is of the same run.
IS_KEPT = "is_kept"


def is_inherited(pod: Json) -> bool:
    return not OUR_MARK.items() <= pod.items()


def is_kept(stored: Json, wanted: Json) -> bool:
    return stored[IS_KEPT] and run_of(stored) == run_of(wanted)


def run_of(pod: Json) -> str:
    """A digest of what upstream's synchronizer keeps current: the node, and the containers apart from sidecars."""
    uids = sorted(str(each.get("container_uid")) for each in _without_sidecars(pod)["containers"])
    return digest_of(orjson.dumps([pod.get("node_name"), uids, pod.get(DUPLICATE), pod.get(WRONG_HOST)]))


def other_forms(pod: Json) -> list[str]:
    """The digests of records that say less of this pod, or more, and nothing wrong."""
    forms = [pod | {"ref": each} for each in _references(pod)]
    if pod.get("sidecars"):
        forms += [_without_sidecars(each) for each in forms]
    return [digest(POD, each) for each in forms[1:]]


def closest_form(pod: Json, stored: Json) -> Json:
    """The pod itself or one of those forms, whichever differs least from this record."""
    held = {name: (stored.get("ref") or {}).get(name) for name in ("kind", "name")}
    pod = pod | {"ref": held} if held in _references(pod) else pod
    has_sidecars = any(each.get("name") in pod.get("sidecars", ()) for each in stored["containers"])
    return pod if has_sidecars else _without_sidecars(pod)


def _references(pod: Json) -> list[Json]:
    """Its own workload, and then the others under which its record may lie."""
    references = [pod["ref"]]
    if pod["ref"]["kind"].startswith(("job", "game", "customResource")):
        references.append({"kind": HOLDER, "name": HOLDER})
    if unsynced := pod.get("unsynced_ref"):
        references.append(unsynced)
    return references


def _without_sidecars(pod: Json) -> Json:
    if not (sidecars := pod.get("sidecars")):
        return pod
    return pod | {"containers": [each for each in pod["containers"] if each["name"] not in sidecars]}
