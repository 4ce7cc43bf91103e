"""cluster-manager, which knows BCS's clusters. Its list can be cut short in silence, so absence proves nothing."""

import random
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any
from urllib.parse import quote

from bcs_sync.api.errors import Refused, TargetError
from bcs_sync.api.provider import Listing
from bcs_sync.model.findings import Finding
from bcs_sync.net.http import Malformed
from bcs_sync.systems.cluster_manager.client import Service
from bcs_sync.systems.cluster_manager.entries import (
    DELETED,
    IN_SERVICE,
    RUNNING,
    TENANT,
    Entry,
    is_federation,
    is_shared,
    is_virtual,
    keys_of,
    text_in,
    why_unfit,
)
from bcs_sync.systems.cluster_manager.settings import ClusterManager

# Of one listing. They are drawn by lot, so that every cluster has its turn.
_SINGLE_GETS = 100
_RIGHT = Finding("right-to-clusters")
_ABSENT = Finding("listed-absent")
_FOREIGN = Finding("listed-foreign")


class ClusterManagerProvider:
    def __init__(self, settings: ClusterManager) -> None:
        self._service = cache(partial(Service, settings, "clustermanager", right=_RIGHT))
        self._tenants = list(dict.fromkeys(settings.tenants))
        self._biz_id = settings.biz_id

    def list_clusters(self, known: Mapping[str, Mapping[str, Any]] = {}) -> Listing:
        entries, foreign = self._of_all_tenants() if self._tenants else (_by_id(self._list(None)), set())
        # A list that lacks only a shared cluster's second entry calls it independent.
        doubtful = [
            name
            for name, keys in known.items()
            if name not in entries or (is_shared(keys) and not entries[name].get("is_shared"))
        ]
        entries |= {name: entries[name] | {"is_shared": True} for name in doubtful if name in entries}
        entries |= self._singly({name: known[name].get("tenant_id") for name in doubtful})
        clusters, deleted = {}, []
        notes = {name: _FOREIGN if name in foreign else _ABSENT for name in {*known, *foreign} - entries.keys()}
        for name, entry in entries.items():
            status = text_in(entry, "status")
            if status == DELETED:
                deleted.append(name)
            elif reason := why_unfit(entry):
                notes[name] = reason
                if is_federation(entry) and name in known:
                    deleted.append(name)  # no other cluster leaves the roster
            else:
                if status in IN_SERVICE or name in known:
                    clusters[name] = keys_of(entry, self._biz_id)
                if status != RUNNING:
                    notes[name] = Finding("listed-status", status=status or Finding("nameless"))
                elif is_virtual(entry):
                    notes[name] = Finding("listed-virtual")
                elif "biz_id" not in clusters[name]:
                    notes[name] = Finding("listed-without-business")
        return Listing(clusters, deleted=deleted, notes=notes)

    def _list(self, tenant: str | None) -> list[Entry]:
        # Without `all=true`, since deleted clusters would count towards the 5,000 at which the list stops.
        return self._service(tenant=tenant).get("/cluster", _entries)

    def _of_all_tenants(self) -> tuple[dict[str, Entry], set[str]]:
        """Their clusters; and the shared ones of other tenants, whose second entries are in every list."""
        listed, owners = [], dict[str, str]()
        for tenant in self._tenants:
            try:
                listed += (its_entries := self._list(tenant))
            except TargetError as error:
                raise TargetError(Finding("for-tenant", tenant=tenant, error=error)) from None
            for name in (text_in(each, "clusterID") for each in its_entries if not each.get("is_shared")):
                if owners.setdefault(name, tenant) != tenant:
                    raise TargetError(Finding("no-tenants", name=name, first=owners[name], second=tenant))
        entries = _by_id(listed)
        return {name: entries[name] | {TENANT: owners[name]} for name in owners}, entries.keys() - owners.keys()

    def _singly(self, tenants: Mapping[str, str | None]) -> Iterator[tuple[str, Entry]]:
        """`tenants` has that of each cluster to ask for."""
        for name in random.sample(list(tenants), min(len(tenants), _SINGLE_GETS)):
            service, path = self._service(tenant=tenants[name]), f"/cluster/{quote(name, safe='')}"
            try:
                yield name, {TENANT: tenants[name]} | service.get(path, partial(_entry, name))
            except (Refused, Malformed):
                continue  # an unknown id gets the code of a failed database
            except TargetError:
                return  # each of the rest would wait as long


def _entries(data: Any) -> list[Entry]:
    if not isinstance(data, list):
        raise Malformed(Finding("expected-clusters"))
    entries = [each for each in data if text_in(each, "clusterID")]
    if data and not entries:
        raise Malformed(Finding("expected-cluster-ids"))
    return entries


def _by_id(entries: list[Entry]) -> dict[str, Entry]:
    """A shared cluster comes twice, and only one entry says that it is shared."""
    return {text_in(each, "clusterID"): each for each in sorted(entries, key=lambda each: bool(each.get("is_shared")))}


def _entry(name: str, data: Any) -> Entry:
    if not (isinstance(data, dict) and text_in(data, "clusterID") == name):
        raise Malformed(Finding("expected-that-cluster"))
    return data
