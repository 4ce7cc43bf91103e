"""One cluster as cluster-manager describes it, and the keys that follow for us. Pure."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from bcs_sync.model.findings import Finding
from bcs_sync.systems.cluster_manager.client import business_in
from bcs_sync.systems.gojson import text_at
from bcs_sync.systems.kubernetes.gateway import CLUSTER_ID

Entry = dict[str, Any]

RUNNING, DELETED = "RUNNING", "DELETED"
# The second is one failed probe, and reverts by itself.
IN_SERVICE = (RUNNING, "CONNECT-FAILURE")
INDEPENDENT, SHARED = "INDEPENDENT_CLUSTER", "SHARE_CLUSTER"  # in CMDB's words
TENANT = "tenantID"  # the provider adds it, since cluster-manager tells it only by whose list has the entry
_LONGEST_TEXT = 256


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
