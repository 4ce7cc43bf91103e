"""Whether a cluster's records in CMDB are of the cluster that answers. CMDB keeps no uids, so addresses must tell."""

from collections.abc import Callable

from bcs_sync.api.target import ObjectsOfKind
from bcs_sync.model.keys import Key, make_key
from bcs_sync.systems.cmdb.kube.fields import NODE, POD
from bcs_sync.systems.cmdb.kube.from_kubernetes import part
from bcs_sync.systems.cmdb.kube.tree import Tree
from bcs_sync.systems.recognition import by_overlap, by_taskgroup_names, parsed


def recognizes_mesos(tree: Tree, objects_of: ObjectsOfKind) -> bool | None:
    return by_taskgroup_names((each["name"] for each in tree.every(POD)), objects_of)


def recognizes_kubernetes(tree: Tree, objects_of: ObjectsOfKind, was_read: Callable[[Key], bool]) -> bool | None:
    """One node at its recorded address is enough, and so is one pod. Pods alone never object, as they come and go."""
    nodes = (each for each in tree.every(NODE) if was_read(make_key("Node", "", each["name"])))
    stored = {address for each in nodes for address in each.get("internal_ip") or ()}
    current = {
        each.get("address")
        for _, node in parsed(objects_of("Node"))
        for each in part(node, "status", "addresses") or ()
    }
    if not stored or not stored.isdisjoint(current):
        return bool(stored) or None
    stored |= {f"{make_key('Pod', each['namespace'], each['name'])} {each.get('ip')}" for each in tree.every(POD)}
    current |= {f"{key} {part(pod, 'status', 'podIP')}" for key, pod in parsed(objects_of("Pod"))}
    return by_overlap(stored, current)
