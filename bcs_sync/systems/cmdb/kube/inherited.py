"""Pods that another tool recorded, or we with other settings. Remaking one changes its id, so it is put off. Pure."""

from collections.abc import Collection, Iterable

import orjson

from bcs_sync.api.target import digest_of
from bcs_sync.systems.cmdb.kube.fields import DUPLICATE, HOLDER, POD, WRONG_HOST, Json, differing, digest

# Not CMDB's field: a stored pod that stays as long as it is of the same run.
IS_KEPT = "is_kept"


def is_inherited(pod: Json, unrecorded: Collection[str]) -> bool:
    """Whether it holds something that we never write. Upstream's synchronizer sends each list, even an empty one."""
    return pod.get("operator") == [""] or any(
        value == [] or (value and name in unrecorded) for each in pod["containers"] for name, value in each.items()
    )


def is_kept(stored: Json, wanted: Json) -> bool:
    return stored[IS_KEPT] and run_of(stored) == run_of(wanted)


def why_kept(stored: Json, wanted: Json) -> str:
    return (
        f"its inherited record differs in {', '.join(differing(POD, stored, wanted))}, and keeps its id; "
        "to have such pods made again now, set cmdb.replace_inherited_pods = true"
    )


def run_of(pod: Json) -> str:
    """A digest of what upstream's synchronizer keeps current: the node, and the containers apart from sidecars."""
    uids = sorted(str(each.get("container_uid")) for each in _without_sidecars(pod)["containers"])
    return digest_of(orjson.dumps([pod.get("node_name"), uids, pod.get(DUPLICATE), pod.get(WRONG_HOST)]))


def other_forms(pod: Json) -> Iterable[str]:
    """The digests of records that say less of this pod, or more, and nothing wrong."""
    forms = [pod]
    if pod["ref"]["kind"].startswith(("job", "customResource")):
        forms.append(pod | {"ref": {"kind": HOLDER, "name": HOLDER}})
    if unsynced := pod.get("unsynced_ref"):
        forms.append(pod | {"ref": unsynced})
    if pod.get("sidecars"):
        forms += [_without_sidecars(each) for each in forms]
    return [digest(POD, each) for each in forms[1:]]


def _without_sidecars(pod: Json) -> Json:
    if not (sidecars := pod.get("sidecars")):
        return pod
    return pod | {"containers": [each for each in pod["containers"] if each["name"] not in sidecars]}
