"""The cluster's own record: finding it, making it, and keeping the fields that the settings give."""

from bcs_sync.api.errors import Blocked, Refused, TargetError
from bcs_sync.model.findings import Finding
from bcs_sync.net.http import Malformed
from bcs_sync.systems.cmdb.kube.client import INVALID, KubeClient, equal
from bcs_sync.systems.cmdb.kube.fields import Json
from bcs_sync.systems.cmdb.settings import EDITABLE_CLUSTER_FIELDS, INDEPENDENT, SHARED, CmdbCluster

# Release 3.12 reports a duplicate as a failed insert.
_DUPLICATE = (1199014, 1199018)


class ClusterRecord:
    """A field that the settings do not give is left as it is, since someone may have given it a better value."""

    def __init__(self, cluster: CmdbCluster, *, has_cluster_manager: bool) -> None:
        self._cluster = cluster
        self._awaits_fields = has_cluster_manager and cluster.awaits_listing and "type" not in cluster.cmdb_fields
        self._given = {name: each for name, each in cluster.cmdb_fields.items() if each or name != "name"}
        if cluster.businesses:
            self._given["type"] = SHARED
        # The others can be given only to a new record.
        self.wanted = {name: self._given[name] for name in (*EDITABLE_CLUSTER_FIELDS, "type") if name in self._given}

    def find(self, client: KubeClient) -> Json | None:
        uid = self._cluster.id
        cluster = next((each for each in client.find("cluster", equal("uid", uid)) if each.get("uid") == uid), None)
        # A shared cluster also shows to the businesses that have a namespace in it.
        if cluster and (owner := cluster.get("bk_biz_id", client.biz_id)) != client.biz_id:
            raise TargetError(Finding("cluster-of-other-business", owner=owner, biz_id=client.biz_id))
        return cluster

    def compared(self, stored: Json) -> Json:
        """The counterpart of `wanted`. CMDB leaves out a field that was never set."""
        return {name: stored.get(name) or type(each)() for name, each in self.wanted.items()}

    def takes_guests(self, stored: Json | None) -> bool:
        return bool(self._given.get("type", (stored or {}).get("type")) == SHARED)

    def registered(self, client: KubeClient, stored: Json | None) -> Json:
        """The record, ready for whatever is to go below it."""
        stored = stored or self._create(client)
        if self._given.get("type") == SHARED and stored.get("type") != SHARED:
            self._set_type(client, stored, SHARED)
            return stored | {"type": SHARED}
        return stored

    def update(self, client: KubeClient, stored: Json) -> None:
        held = self.compared(stored)
        changes = {name: each for name, each in self.wanted.items() if held[name] != each}
        if fields := {name: each for name, each in changes.items() if name != "type"}:
            client.update("cluster", stored["id"], fields, biz_id=client.biz_id)
        if "type" in changes:
            self._set_type(client, stored, changes["type"])

    def _create(self, client: KubeClient) -> Json:
        # Its type decides where its namespaces go, and some fields can be given only now.
        if self._awaits_fields:
            raise Blocked(Finding("cluster-awaits-fields"))
        record = {
            "bk_biz_id": client.biz_id,
            "name": self._cluster.id,
            "uid": self._cluster.id,
            "type": INDEPENDENT,
            "scheduling_engine": "mesos" if self._cluster.is_mesos else "k8s",
        }
        try:
            client.write("POST", "/create/kube/cluster", record | self._given)
        except Refused as refusal:
            if refusal.code in _DUPLICATE:
                advice = Finding("cluster-taken")
                raise Refused(Finding("with-error", finding=advice, error=refusal), code=refusal.code) from None
            raise
        if not (stored := self.find(client)):
            raise Malformed(Finding("expected-new-cluster"))
        return stored

    def _set_type(self, client: KubeClient, stored: Json, wanted: str) -> None:
        body = {"bk_biz_id": client.biz_id, "id": stored["id"], "type": wanted}
        try:
            client.write("PUT", "/update/kube/cluster/type", body)
        except Refused as refusal:
            if wanted == INDEPENDENT and refusal.code == INVALID:
                advice = Finding("cluster-stays-shared")
                raise Refused(Finding("with-error", finding=advice, error=refusal), code=refusal.code) from None
            raise
