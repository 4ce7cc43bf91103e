"""Converts objects, lists the records, and hands batches to `writing`."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

import orjson

from bcs_sync.api.errors import Blocked, Refused, TargetError, Unconvertible
from bcs_sync.api.gate import WriteGate
from bcs_sync.api.specs import Setup
from bcs_sync.api.target import Applied, Limits, Record, Target, Write, digest_of, no_record
from bcs_sync.model.keys import Key, make_key, split_key
from bcs_sync.net.http import Malformed
from bcs_sync.systems.cmdb.kube import from_kubernetes, from_mesos
from bcs_sync.systems.cmdb.kube.businesses import Businesses, no_such_business
from bcs_sync.systems.cmdb.kube.client import IPV4_FIELD, Interrupted, KubeClient
from bcs_sync.systems.cmdb.kube.containers import Containers
from bcs_sync.systems.cmdb.kube.fields import DUPLICATE, HOLDER_TABLE, NAMESPACE, NODE, POD, canonical, digest
from bcs_sync.systems.cmdb.kube.from_kubernetes import part
from bcs_sync.systems.cmdb.kube.hosts import Hosts, binding_of
from bcs_sync.systems.cmdb.kube.reading import Reading
from bcs_sync.systems.cmdb.kube.tree import Place, Tree, find_cluster, parents_of, place_of
from bcs_sync.systems.cmdb.kube.writing import Writing
from bcs_sync.systems.cmdb.settings import Cmdb, CmdbCluster
from bcs_sync.systems.kubernetes import objects
from bcs_sync.systems.mesos import reports

Json = dict[str, Any]

_PROJECT_ANNOTATION = "io.tencent.bcs.projectcode"
_RECORDED_TWICE = {DUPLICATE: "it has more than one record"}
_SHARED = "SHARE_CLUSTER"
# Release 3.12 reports a duplicate as a failed insert.
_DUPLICATE = (1199014, 1199018)


class KubeTarget(Target):
    def __init__(self, setup: Setup[Cmdb, CmdbCluster]) -> None:
        self._cmdb, self._cluster, self._kinds = setup.settings, setup.cluster, setup.kinds
        assert self._cluster.biz_id is not None
        self.limits = Limits(batch_size=1000, max_writes_per_second=self._cmdb.max_writes_per_second)
        self._zone = setup.site.timezone
        self._client = KubeClient(self._cmdb, self._cluster.biz_id)
        self._businesses, self._containers = Businesses(self._client), Containers(self._client)
        self._tables = from_mesos.READ | from_mesos.IMPLIED
        if not self._cluster.is_mesos:
            self._tables = {kind: from_kubernetes.TABLES[kind] for kind in self._kinds}
        self._kinds_by_table = {table: kind for kind, table in self._tables.items()}

    def read_context(self) -> bytes:
        """The namespaces of other businesses. One that the settings do not place stays where it is."""
        tree = self._tree()
        self._businesses.require(self._client.biz_id)
        businesses = {each.get("name"): each.get("bk_biz_id") for each in (tree.every(NAMESPACE) if tree else ())}
        others = {name: biz_id for name, biz_id in businesses.items() if name and biz_id != self._client.biz_id}
        missing = sorted({each for each in set(others.values()) if each and self._businesses.is_missing(each)})
        return orjson.dumps({"businesses": others, "missing": missing}, option=orjson.OPT_SORT_KEYS)

    def records(self) -> Iterator[Record]:
        if not (tree := self._tree()):
            return
        reading = self._reading(tree)
        seen: set[Place] = set()
        in_use: set[Place] = set()
        for table in sorted(self._kinds_by_table, key=lambda each: (each != POD, each in (NODE, NAMESPACE))):
            for record in reading.completed(table, tree.every(table)):
                place = place_of(table, record)
                in_use.update(parents_of(place, record))
                # A record that Mesos only implies has no object to differ from, and is surplus once unused.
                if tree.is_ours(table, record) and (self._kinds_by_table[table] in self._kinds or place not in in_use):
                    yield self._record(place, record | _RECORDED_TWICE if place in seen else record)
                    seen.add(place)
        self._containers.forget_unused()

    def read(self, address: Key) -> Record | None:
        place, tree = self._place(address), self._tree()
        if not (tree and (found := tree.at([place]).get(place))):
            return None
        [record] = self._reading(tree).completed(place.table, found[-1:])
        return self._record(place, record | _RECORDED_TWICE if found[1:] else record)

    def comparable(self, body: Any) -> Any:
        return body and canonical(body["table"], body)

    def check(self) -> str:
        found = (
            f"the cluster is {'already' if self._tree() else 'not yet'} registered in business {self._client.biz_id}"
        )
        warning = self._businesses.check([self._client.biz_id, *(each.biz_id for each in self._cluster.businesses)])
        list(self._client.hosts(IPV4_FIELD, ["192.0.2.1"]))  # it takes a grant of its own
        return f"{found}; {warning}" if warning else found

    def probe(self) -> None:
        self._tree()
        self._businesses.require(self._client.biz_id)

    def apply(self, writes: Sequence[Write], gate: WriteGate) -> Applied:
        wanted = {self._place(each.address): each.record and each.record.body for each in writes}
        client = self._client.gated(gate.may_send)
        outcomes: dict[Place, TargetError | None] = {}
        writing = None
        try:
            if not (tree := self._registered(client) if any(wanted.values()) else self._tree(client)):
                return Applied(dict.fromkeys(write.address for write in writes))
            writing = Writing(
                self._reading(tree),
                may_replace={self._place(each.address): each.may_replace for each in writes},
                business_of=self._business_unseen,
                is_missing=self._businesses.is_missing,
                operator=self._cmdb.user,
            )
            writing.apply(wanted)
        except TargetError as error:
            outcomes = dict.fromkeys(wanted, error)
        except Interrupted:
            pass
        removed = set()
        if writing:
            outcomes |= writing.outcomes
            removed = {self._address(place) for place in writing.removed if place.table != HOLDER_TABLE}
        for place in wanted:
            # A record that Mesos only implies was surplus, and has come into use again since.
            if isinstance(outcomes.get(place), Blocked) and self._kinds_by_table.get(place.table) not in self._kinds:
                outcomes[place] = None
        return Applied({self._address(place): outcomes[place] for place in wanted if place in outcomes}, removed)

    def forget_cluster(self) -> None:
        if tree := self._tree():
            self._client.write(
                "DELETE", "/delete/kube/cluster", {"bk_biz_id": self._client.biz_id, "ids": [tree.cluster["id"]]}
            )

    def _tree(self, client: KubeClient | None = None) -> Tree | None:
        cluster = find_cluster(self._client, self._cluster.id)
        return Tree(client or self._client, cluster, {*self._kinds_by_table, HOLDER_TABLE}) if cluster else None

    def _reading(self, tree: Tree) -> Reading:
        hosts = Hosts(self._client, self._cluster.cloud_id)
        return Reading(tree, hosts, self._containers, has_implied_nodes=self._cluster.is_mesos)

    def _registered(self, client: KubeClient) -> Tree:
        """A record that is already there is left as it is, since someone may have given it a better name."""
        business, is_shared = {"bk_biz_id": client.biz_id}, bool(self._cluster.businesses)
        tree = self._tree(client)
        self._businesses.require(client.biz_id)
        if not tree:
            record = {
                "name": self._cluster.id,
                "uid": self._cluster.id,
                "type": _SHARED if is_shared else "INDEPENDENT_CLUSTER",
            }
            record["scheduling_engine"] = "mesos" if self._cluster.is_mesos else "k8s"
            try:
                client.write("POST", "/create/kube/cluster", business | record)
            except Refused as refusal:
                if refusal.code in _DUPLICATE:
                    advice = "another business seems to have this cluster; check biz_id, or retire it there"
                    raise Refused(f"{advice} ({refusal})", code=refusal.code) from None
                raise
            if not (tree := self._tree(client)):
                raise Malformed("the cluster that it has just made")
        if is_shared and tree.cluster.get("type") != _SHARED:
            client.write("PUT", "/update/kube/cluster/type", business | {"id": tree.cluster["id"], "type": _SHARED})
        return tree

    def _business_named(self, namespace: str, project: str | None = None) -> int | None:
        for business in self._cluster.businesses:
            if project in business.projects or any(fnmatchcase(namespace, each) for each in business.namespaces):
                return business.biz_id
        return None

    def _business_unseen(self, namespace: str) -> int | None:
        """For a namespace whose own object has not come yet. None if its project could decide."""
        if not self._cluster.is_mesos and any(each.projects for each in self._cluster.businesses):
            return None
        return self._business_named(namespace) or self._client.biz_id

    def _place(self, address: Key) -> Place:
        kind, namespace, name = split_key(address)
        return Place(self._tables.get(kind, ""), namespace, name)

    def _address(self, place: Place) -> Key:
        return make_key(self._kinds_by_table[place.table], place.namespace, place.name)

    def _record(self, place: Place, fields: Json) -> Record:
        whole = digest(place.table, fields)
        needs = tuple(self._address(each) for each in parents_of(place, fields) if each.table != HOLDER_TABLE)
        identity = whole if place.table == POD else _identity_of_parent(place.table, fields)
        return Record(self._address(place), fields | {"table": place.table}, whole, needs, identity=identity)

    def convert(self, key: Key, content: bytes, context: bytes) -> Record:
        kind, namespace, name = split_key(key)
        if self._cluster.source == "zookeeper":
            namespace, name, value = reports.report(kind, content, self._zone)
        elif not (value := objects.decode(content)):
            raise Unconvertible("its value is empty")
        place = Place(self._tables[kind], namespace, name)
        if not name or not (namespace or place.table in (NODE, NAMESPACE)):
            raise Unconvertible("its value lacks a name or a namespace")
        try:
            fields = self._fields(place, kind, value, context)
            if fields is None:
                return no_record(self._address(place))
            _require_text_links(place, fields)
            return self._record(place, fields)._replace(remark=_remark(place, context))
        except (AttributeError, KeyError, TypeError):
            raise Unconvertible(f"it does not have the shape of a {kind}") from None

    def _fields(self, place: Place, kind: str, value: Json, context: bytes) -> Json | None:
        if place.table == NODE:
            return from_kubernetes.node(value)
        if place.table == NAMESPACE:
            project = part(value, "metadata", "annotations", _PROJECT_ANNOTATION)
            named = self._business_named(place.name, project)
            biz_id = named or orjson.loads(context)["businesses"].get(place.name) or self._client.biz_id
            return {"labels": part(value, "metadata", "labels"), "bk_biz_id": biz_id, "is_placed": bool(named)}
        if place.table != POD:
            return (from_mesos.workload if self._cluster.is_mesos else from_kubernetes.workload)(kind, value)
        pod = from_mesos.pod(place.name, value) if self._cluster.is_mesos else from_kubernetes.pod(value, self._tables)
        for container in pod["containers"] if pod else ():
            if not self._cmdb.record_arguments:
                del container["args"]
            if not self._cmdb.record_environment:
                del container["environment"]
        return pod


def _identity_of_parent(table: str, fields: Json) -> str:
    if table == NODE:
        return digest_of(binding_of(fields).encode())
    return digest_of(str(fields.get("bk_biz_id")).encode()) if table == NAMESPACE else ""


def _remark(place: Place, context: bytes) -> str:
    """A namespace that already lies in a business that does not exist needs no write, so none would fail."""
    if place.table != NAMESPACE:
        return ""
    facts = orjson.loads(context)
    biz_id = facts["businesses"].get(place.name)
    return no_such_business(biz_id) if biz_id in facts.get("missing", ()) else ""


def _require_text_links(place: Place, fields: Json) -> None:
    """These are looked up for a whole batch at once, so one that is not text would fail the others too."""
    addresses = [*fields.get("internal_ip", ()), *fields.get("external_ip", ()), fields.get("host_ip") or ""]
    if not all(isinstance(each, str) for each in (*addresses, *(parent.name for parent in parents_of(place, fields)))):
        raise TypeError
