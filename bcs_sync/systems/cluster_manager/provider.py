"""cluster-manager, which knows BCS's clusters. Its list can be cut short in silence, so absence proves nothing."""

import random
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import quote

from bcs_sync.api.errors import Refused, TargetError
from bcs_sync.api.provider import Listing
from bcs_sync.net.http import Malformed
from bcs_sync.systems.cluster_manager.client import Service
from bcs_sync.systems.cluster_manager.entries import (
    DELETED,
    IN_SERVICE,
    RUNNING,
    Entry,
    is_shared,
    keys_of,
    text_in,
    why_unfit,
)
from bcs_sync.systems.cluster_manager.settings import ClusterManager

# Of one listing. They are drawn by lot, so that every cluster has its turn.
_SINGLE_GETS = 100
_RIGHT = "the right to list and get clusters (ClusterManager.ListCluster and GetCluster)"
_ABSENT = "missing from the list, but not known to be DELETED"


class ClusterManagerProvider:
    def __init__(self, settings: ClusterManager) -> None:
        self._service = Service(settings, "clustermanager", right=_RIGHT)
        self._business = {"biz_id": settings.biz_id} if settings.biz_id else {}

    def list_clusters(self, known: Mapping[str, Mapping[str, Any]] = {}) -> Listing:
        # Without `all=true`, since deleted clusters would count towards the 5,000 at which the list stops.
        entries = self._service.get("/cluster", _entries)
        # A list that lacks only a shared cluster's second entry calls it independent.
        doubtful = [
            name
            for name, keys in known.items()
            if name not in entries or (is_shared(keys) and not entries[name].get("is_shared"))
        ]
        entries |= {name: entries[name] | {"is_shared": True} for name in doubtful if name in entries}
        entries |= self._singly(doubtful)
        clusters, deleted, notes = {}, [], dict.fromkeys(known.keys() - entries.keys(), _ABSENT)
        for name, entry in entries.items():
            status = text_in(entry, "status")
            if status == DELETED:
                deleted.append(name)
            elif reason := why_unfit(entry):
                notes[name] = reason
            else:
                if status in IN_SERVICE or name in known:
                    clusters[name] = keys_of(entry) | self._business
                if status != RUNNING:
                    notes[name] = f"in the status {status or 'of no name'}"
                elif "biz_id" not in clusters[name]:
                    notes[name] = "without a business, which CMDB needs"
        return Listing(clusters, deleted=deleted, notes=notes)

    def _singly(self, names: list[str]) -> Iterator[tuple[str, Entry]]:
        for name in random.sample(names, min(len(names), _SINGLE_GETS)):
            try:
                yield name, self._service.get(f"/cluster/{quote(name, safe='')}", partial(_entry, name))
            except (Refused, Malformed):
                continue  # an unknown id gets the code of a failed database
            except TargetError:
                return  # each of the rest would wait as long


def _entries(data: Any) -> dict[str, Entry]:
    if not isinstance(data, list):
        raise Malformed("a list of clusters")
    entries: dict[str, Entry] = {}
    for entry in data:
        name = text_in(entry, "clusterID")
        # A shared cluster comes twice, and only one entry says that it is shared.
        if name and not entries.get(name, {}).get("is_shared"):
            entries[name] = entry
    if data and not entries:
        raise Malformed("a clusterID for each cluster")
    return entries


def _entry(name: str, data: Any) -> Entry:
    if not (isinstance(data, dict) and text_in(data, "clusterID") == name):
        raise Malformed("that cluster")
    return data
