"""cluster-manager, which knows BCS's clusters. Its list can be cut short in silence, so absence proves nothing."""

import random
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any
from urllib.parse import quote

from bcs_sync.api.errors import Refused, TargetError
from bcs_sync.api.provider import Listing
from bcs_sync.model.findings import Finding
from bcs_sync.net.http import Malformed
from bcs_sync.systems.cluster_manager.client import Service, business_in
from bcs_sync.systems.cluster_manager.settings import ClusterManager
from bcs_sync.systems.decoding import text_at
from bcs_sync.systems.kubernetes.settings import CLUSTER_ID

# Of one listing. They are drawn by lot, so that every cluster has its turn.
_SINGLE_GETS = 100
_RIGHT = Finding("right-to-clusters")
_ABSENT = Finding("listed-absent")
_FOREIGN = Finding("listed-foreign")

Entry = dict[str, Any]

RUNNING, DELETED = "RUNNING", "DELETED"
# The second is one failed probe, and reverts by itself.
IN_SERVICE = (RUNNING, "CONNECT-FAILURE")
INDEPENDENT, SHARED = "INDEPENDENT_CLUSTER", "SHARE_CLUSTER"  # in CMDB's words
TENANT = "tenantID"  # the provider adds it, since cluster-manager tells it only by whose list has the entry
_LONGEST_TEXT = 256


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


def text_in(entry: Entry, *path: str) -> str:
    return "".join(filter(str.isprintable, text_at(entry, *path)[:_LONGEST_TEXT])).strip()


def is_virtual(entry: Entry) -> bool:
    """Its pods run in a host cluster, under which CMDB has them. Storage has them under both."""
    return text_in(entry, "clusterType") == "virtual"


def is_federation(entry: Entry) -> bool:
    return text_in(entry, "clusterType") == "federation"


def why_unfit(entry: Entry) -> Finding | None:
    """Whatever its status."""
    if is_federation(entry):
        return Finding("listed-federation")
    if text_in(entry, "engineType") != "k8s":
        return Finding("listed-not-kubernetes")
    if not CLUSTER_ID.fullmatch(text_in(entry, "clusterID")):
        return Finding("listed-unroutable")
    return None


def is_shared(keys: Mapping[str, Any]) -> bool:
    return bool(keys.get("cmdb_fields", {}).get("type") == SHARED)


def keys_of(entry: Entry, fixed_biz_id: int | None) -> dict[str, Any]:
    keys: dict[str, Any] = {"cmdb_fields": _cmdb_fields(entry)}
    with suppress(ValueError):
        if biz_id := fixed_biz_id or business_in(entry):
            keys["biz_id"] = biz_id
    if is_virtual(entry):
        keys["biz_id"] = None  # it also declines the business of [defaults]
    if tenant := text_in(entry, TENANT):
        keys["tenant_id"] = tenant
    if operator := text_in(entry, "creator") or text_in(entry, "updater"):
        keys["operator"] = operator
    return keys


def _cmdb_fields(entry: Entry) -> dict[str, Any]:
    network = []
    if isinstance(settings := entry.get("networkSettings"), dict):
        more = settings.get("multiClusterCIDR")
        # Upstream keeps the empty ones too.
        network = [text_in(settings, "clusterIPv4CIDR"), text_in(settings, "serviceIPv4CIDR")]
        network += [each.strip() for each in more if isinstance(each, str)] if isinstance(more, list) else []
    return {
        "name": text_in(entry, "clusterName") or text_in(entry, "clusterID"),
        "xid": text_in(entry, "systemID"),
        "vpc": text_in(entry, "vpcID"),
        "region": text_in(entry, "region"),
        "environment": text_in(entry, "environment"),
        "network_type": text_in(entry, "networkType"),
        "version": text_in(entry, "clusterBasicSettings", "version"),
        "network": network,
        "type": SHARED if entry.get("is_shared") is True else INDEPENDENT,
        "scheduling_engine": text_in(entry, "engineType"),
    }
