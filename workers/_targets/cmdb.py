"""CMDB's pod API: one pod record for each taskgroup, addressed by name and never by uuid."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import orjson

from bcs_sync._clients.cmdb import DUPLICATE, NOTHING_TO_UPDATE, CmdbClient
from bcs_sync._clients.http import Refused, TargetError
from bcs_sync._keys import Key, make_key, split_key
from bcs_sync.settings import Cluster, Settings
from workers._targets.base import Record, Target, Unconvertible, digest_of
from workers._targets.pod_records import Modules, choose_module, pod_record

_FIELDS = tuple(pod_record({"metadata": {"name": "", "namespace": ""}}, cluster="", biz_id=0, module_id=0))


class CmdbTarget(Target):
    name = "cmdb"
    kinds = frozenset({"taskgroup"})

    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        super().__init__(settings, cluster)
        assert settings.cmdb is not None
        assert cluster.biz_id is not None
        self.concurrency = settings.cmdb.concurrency
        self._biz_id = cluster.biz_id
        self._client = CmdbClient(settings.cmdb, cluster.biz_id)

    @classmethod
    def context_interval(cls, settings: Settings) -> float | None:
        return settings.cmdb.topology_interval if settings.cmdb else None

    def read_context(self) -> bytes:
        if not (modules := self._client.modules()):
            raise TargetError(f"CMDB shows no modules for business {self._biz_id}; check biz_id")
        return orjson.dumps(modules)

    def listing(self) -> Iterator[tuple[Key, str]]:
        return ((_address(pod), _digest(pod)) for pod in self._client.pods(self.cluster.id))

    def put(self, record: Record, *, probably_exists: bool) -> None:
        steps = [(self._client.create, DUPLICATE), (self._client.update, NOTHING_TO_UPDATE)]
        for write, wrong_guess in reversed(steps) if probably_exists else steps:
            try:
                return write(record.body)
            except Refused as refusal:
                if refusal.code != wrong_guess:
                    raise
        raise Refused("CMDB has a pod with this uuid in another namespace, cluster or business", code=DUPLICATE)

    def delete(self, address: Key) -> None:
        _, namespace, name = split_key(address)
        self._client.delete(self.cluster.id, namespace, name)

    def probe(self) -> None:
        self._client.probe(self.cluster.id)

    def _convert(self, context: bytes, key: Key, content: bytes) -> Record:
        namespace, _, taskgroup = self._report(key, content)
        module_id = choose_module(taskgroup, _modules_in(context))
        pod = pod_record(
            taskgroup, cluster=self.cluster.id, biz_id=self._biz_id, module_id=module_id or 0, namespace=namespace
        )
        if not pod["bk_pod_name"] or not pod["bk_pod_namespace"]:
            raise Unconvertible("its value lacks a name or a namespace")
        if module_id is None:
            raise Unconvertible(
                f"business {self._biz_id} has no module bkbcs in a set bkbcs, and no annotation names another",
                address=_address(pod),
            )
        return Record(_address(pod), pod, _digest(pod))


@lru_cache(maxsize=256)
def _modules_in(context: bytes) -> Modules:
    return {(set_name, name): module_id for set_name, name, module_id in orjson.loads(context)}


def _address(pod: dict[str, Any]) -> Key:
    return make_key("taskgroup", pod["bk_pod_namespace"], pod["bk_pod_name"])


def _digest(pod: dict[str, Any]) -> str:
    # A time that was never sent reads back as null.
    return digest_of(orjson.dumps(["" if pod.get(field) is None else pod[field] for field in _FIELDS]))
