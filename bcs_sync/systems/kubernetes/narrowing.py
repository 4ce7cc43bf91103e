"""Has the API server leave out what the selection excludes, as far as it can. It knows no wildcards. Pure."""

from bcs_sync.systems.kubernetes.discovery import Resource, field_selector
from bcs_sync.systems.kubernetes.kinds import EVENT
from bcs_sync.systems.kubernetes.selection import SelectingCluster, is_literal

# Gateways limit the length of a URL. What is past this is left out by the watcher.
_MOST_FIELDS = 20


def narrowed(resource: Resource, cluster: SelectingCluster, kind: str, namespace: str) -> Resource:
    """`namespace` is the one to read, or empty for all."""
    names, namespaces = (cluster.exclude_names, cluster.exclude_namespaces) if cluster.is_filtered(kind) else ([], [])
    if kind == EVENT and cluster.events and cluster.system_events:
        namespaces = [each for each in namespaces if each != "kube-system"]
    if kind == "Namespace":
        names = [*names, *namespaces]
    fields = [field_selector("metadata.name", "!=", each) for each in filter(is_literal, names)]
    if resource.is_namespaced and not namespace:
        fields[:0] = [field_selector("metadata.namespace", "!=", each) for each in filter(is_literal, namespaces)]
    return resource._replace(
        namespace=namespace if resource.is_namespaced else "",
        fields=tuple(fields[:_MOST_FIELDS]),
        labels=cluster.label_selector(kind),
    )
