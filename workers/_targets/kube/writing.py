"""Applies one batch: parents are made first and deleted last, and a record's failure stays its own.

A cluster's batches run one at a time, and each looks its records up afresh, so no id is ever out of date.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from bcs_sync._batches import batched
from bcs_sync._clients.http import Blocked, Refused, TargetError
from workers._targets.kube.fields import HOLDER, HOLDER_TABLE, NAMESPACE, NODE, POD, as_sent, canonical, editable
from workers._targets.kube.hosts import Hosts
from workers._targets.kube.tree import Place, Tree, parents_of, place_of

Json = dict[str, Any]

_NODES_PER_CALL, _RECORDS_PER_CALL = 100, 200
_INVALID = 1199006
# No permission, or the database's own trouble: no single record is to blame.
_ABOUT_THE_WHOLE_CALL = (9900403, 1199017, 1199066)


class Interrupted(Exception):
    """The lease is running out."""


def _rank(table: str) -> int:
    return {NAMESPACE: 0, NODE: 1, POD: 3}.get(table, 2)


class Writing:
    def __init__(
        self,
        tree: Tree,
        hosts: Hosts,
        *,
        business_of: Callable[[str], int | None],
        operator: str,
        may_send: Callable[[], bool],
    ) -> None:
        self._tree, self._client, self._hosts = tree, tree.client, hosts
        self._business_of, self._operator, self._may_send = business_of, operator, may_send
        self._stored: dict[Place, list[Json]] = {}
        self.outcomes: dict[Place, TargetError | None] = {}
        # Records that had to go with a parent that could only be replaced.
        self.removed: set[Place] = set()

    def apply(self, wanted: Mapping[Place, Json | None]) -> None:
        """None deletes. Raises what concerns the whole batch, with `outcomes` filled as far as it came."""
        puts = {place: body for place, body in wanted.items() if body is not None}
        gone = [place for place, body in wanted.items() if body is None]
        stand_ins = {
            parent: self._stand_in(parent, body) for at, body in puts.items() for parent in parents_of(at, body)
        }
        self._stored = self._tree.at([*wanted, *stand_ins])
        self._delete(place for place in gone if place.table == POD)
        for table in sorted({place.table for place in (*puts, *stand_ins)}, key=_rank):
            # Only now, since replacing a namespace takes its workloads with it.
            lacking = {at: body for at, body in stand_ins.items() if body is not None and at not in self._stored}
            ready = {
                place: body
                for place, body in (lacking | puts).items()
                if place.table == table and self._has_parents(place, body)
            }
            if table == POD:
                self._put_pods(ready)
            else:
                self._put_parents(table, ready)
        emptied = [place for place in gone if place.table == NAMESPACE]
        self._stored |= self._tree.at(holders := [Place(HOLDER_TABLE, each.name, HOLDER) for each in emptied])
        self._delete([*holders, *(place for place in gone if place.table != POD)])

    def _stand_in(self, parent: Place, child: Json) -> Json | None:
        """A parent that has no record yet, as far as its child tells of it. None if that is too little."""
        if parent.table == NODE:
            return {
                "internal_ip": [child["host_ip"]] if child.get("host_ip") else [],
                "hostname": child.get("hostname"),
            }
        if parent.table == NAMESPACE:
            return {"bk_biz_id": biz_id} if (biz_id := self._business_of(parent.name)) else None
        return {}

    def _has_parents(self, place: Place, body: Json) -> bool:
        for parent in parents_of(place, body):
            if parent not in self._stored:
                cause = self.outcomes.get(parent) or "that has no record yet"
                self.outcomes[place] = Blocked(f"it waits for its {parent}: {cause}")
                return False
        return True

    def _id(self, place: Place, field: str = "id") -> Any:
        return self._stored[place][0].get(field)

    def _put_parents(self, table: str, wanted: Mapping[Place, Json]) -> None:
        if table == NODE:
            self._hosts.look_up(wanted.values())
        new = {}
        for place, body in wanted.items():
            try:
                fixed = self._fixed_fields(place, body)
                if place in self._stored and any(self._id(place, name) != fixed[name] for name in _replacing(table)):
                    self._remove_with_dependants(place)
                fields = as_sent(table, body)
                if place not in self._stored:
                    new[place] = fields | fixed | {"name": place.name}
                    continue
                if canonical(table, body | fixed) != canonical(table, self._stored[place][0]):
                    self._check_lease()
                    update = {name: fields.get(name, empty) for name, empty in editable(table).items()}
                    self._client.update(
                        table, self._id(place), update, biz_id=self._id(place, "bk_biz_id") or self._client.biz_id
                    )
                self.outcomes[place] = None
            except (Blocked, Refused) as error:
                self.outcomes[place] = error
        self._create(table, new)

    def _fixed_fields(self, place: Place, body: Json) -> Json:
        if place.table == NODE:
            return {"bk_cluster_id": self._tree.cluster["id"], "bk_host_id": self._hosts.of(body)}
        if place.table == NAMESPACE:
            # Unless the settings place it, its business is only what an earlier look at CMDB found.
            stays = place in self._stored and not body.get("is_placed")
            biz_id = self._id(place, "bk_biz_id") if stays else body["bk_biz_id"]
            return {"bk_cluster_id": self._tree.cluster["id"], "bk_biz_id": biz_id}
        return {"bk_namespace_id": self._id(Place(NAMESPACE, "", place.namespace))}

    def _put_pods(self, wanted: Mapping[Place, Json]) -> None:
        single = [self._stored[place][0] for place in wanted if len(self._stored.get(place, ())) == 1]
        for pod in self._tree.with_containers(single):
            if canonical(POD, pod) == canonical(POD, wanted[place := place_of(POD, pod)]):
                self.outcomes[place] = None
        # CMDB cannot update a pod.
        changed = [place for place in wanted if place not in self.outcomes]
        try:
            self._delete(changed)
        finally:
            # Being deleted is only half of their write, even if the batch ends here.
            cleared = [place for place in changed if place in self.outcomes and self.outcomes[place] is None]
            for place in cleared:
                del self.outcomes[place]
        for place in self._tree.foreign_pods.keys() & cleared:
            self.outcomes[place] = Blocked(f"another tool has recorded it under its {self._tree.foreign_pods[place]}")
        new = {place: self._new_pod(place, wanted[place]) for place in cleared if place not in self.outcomes}
        self._create(POD, new)

    def _new_pod(self, place: Place, body: Json) -> Json:
        namespace, node, workload = parents_of(place, body)
        fields = canonical(POD, body)
        return {name: fields[name] for name in ("labels", "priority", "ip", "ips") if name in fields} | {
            "spec": {
                "bk_cluster_id": self._tree.cluster["id"],
                "bk_namespace_id": self._id(namespace),
                "bk_node_id": self._id(node),
                "ref": {"kind": body["ref"]["kind"], "id": self._id(workload)},
            },
            "bk_host_id": self._id(node, "bk_host_id"),
            "name": place.name,
            "operator": [body.get("creator") or self._operator],
            "containers": [{"image": ""} | each for each in fields.get("containers", ())],
        }

    def _create(self, table: str, records: Mapping[Place, Json]) -> None:
        def create(places: Sequence[Place], biz_id: int) -> None:
            ids = self._client.create(table, [records[place] for place in places], biz_id=biz_id)
            for place, record_id in zip(places, ids, strict=True):
                self._stored[place] = [{"bk_biz_id": biz_id, "id": record_id} | records[place]]

        self._in_calls(table, {place: self._business(place, record) for place, record in records.items()}, create)

    def _delete(self, places: Iterable[Place]) -> None:
        def delete(chunk: Sequence[Place], biz_id: int) -> None:
            ids = [record["id"] for place in chunk for record in self._stored[place]]
            for some in batched(ids, _RECORDS_PER_CALL):
                self._client.delete(chunk[0].table, some, biz_id=biz_id)
            for place in chunk:
                del self._stored[place]

        by_table: defaultdict[str, dict[Place, int]] = defaultdict(dict)
        for place in places:
            if place in self._stored:
                by_table[place.table][place] = self._business(place, self._stored[place][0])
            else:
                self.outcomes[place] = None
        for table in sorted(by_table, key=_rank, reverse=True):
            self._in_calls(table, by_table[table], delete)
            for place in by_table[table] if table != POD else ():
                if getattr(self.outcomes[place], "code", None) == _INVALID:
                    self.outcomes[place] = Blocked("it is deleted once the records below it have gone", is_routine=True)

    def _business(self, place: Place, record: Json) -> int:
        """Below a namespace of a shared cluster, records belong to that namespace's business."""
        namespace = Place(NAMESPACE, "", place.namespace)
        inherited = self._id(namespace, "bk_biz_id") if namespace in self._stored else None
        return int(record.get("bk_biz_id") or inherited or self._client.biz_id)

    def _in_calls(
        self, table: str, businesses: Mapping[Place, int], send: Callable[[Sequence[Place], int], None]
    ) -> None:
        def attempt(places: Sequence[Place], biz_id: int) -> None:
            self._check_lease()
            try:
                send(places, biz_id)
                self.outcomes |= dict.fromkeys(places)
            except Refused as refusal:
                if len(places) == 1 or refusal.code in _ABOUT_THE_WHOLE_CALL:
                    self.outcomes |= dict.fromkeys(places, refusal)
                    return
                # A call is all or nothing, and its error names no record.
                attempt(places[: len(places) // 2], biz_id)
                attempt(places[len(places) // 2 :], biz_id)

        for biz_id in set(businesses.values()):
            places = (place for place, each in businesses.items() if each == biz_id)
            for chunk in batched(places, _NODES_PER_CALL if table == NODE else _RECORDS_PER_CALL):
                attempt(chunk, biz_id)

    def _remove_with_dependants(self, parent: Place) -> None:
        below: defaultdict[Place, list[Json]] = defaultdict(list)
        for table, record in self._tree.below(parent.table, self._id(parent)):
            place = place_of(table, record)
            if not self._tree.is_ours(table, record):
                raise Blocked(f"it must be made anew, but another tool has the {place} below it")
            below[place].append(record)
        self._stored |= below
        self.removed.update(below)
        earlier = dict(self.outcomes)
        try:
            self._delete([*below, parent])
            error = self.outcomes[parent]
        finally:
            self.outcomes = earlier
        if error:
            raise error

    def _check_lease(self) -> None:
        if not self._may_send():
            raise Interrupted


def _replacing(table: str) -> tuple[str, ...]:
    """The fields that cannot be edited, so that a change takes a new record."""
    return {NODE: ("bk_host_id",), NAMESPACE: ("bk_biz_id",)}.get(table, ())
