"""For the informer: one kind of a Mesos cluster, from the scheduler's tree in ZooKeeper."""

from collections.abc import Collection
from typing import Any

from bcs_sync.api import Site
from bcs_sync.api.source import Delivery, Source
from bcs_sync.errors import SettingsError
from bcs_sync.model.keys import Key
from bcs_sync.net import zookeeper
from bcs_sync.systems.decoding import decode_object
from bcs_sync.systems.mesos.settings import SCHEDULER_KINDS, MesosCluster
from bcs_sync.systems.mesos.tree import SchedulerTree

_CUSTOM_KINDS = ("autoscaler",)


class MesosFeed:
    def __init__(self, address: str, kind: str, auth: str | None, tls: dict[str, Any] | None) -> None:
        self.kind = kind.strip().lower()
        if self.kind not in (kinds := sorted({*SCHEDULER_KINDS, *_CUSTOM_KINDS})):
            raise SettingsError(f"kind: {kind!r} is unknown; expected one of {', '.join(kinds)}")
        self._cluster = MesosCluster.model_validate(
            {"id": "informer", "zookeeper": address, "zookeeper_auth": auth, "zookeeper_tls": tls}
        )

    def open(self) -> Source:
        ensemble = zookeeper.of_cluster(Site(), self._cluster)
        assert ensemble is not None
        root = zookeeper.root_of(self._cluster.zookeeper or "")
        if self.kind in _CUSTOM_KINDS:
            root += "/crd"
        return _TreeSource(SchedulerTree(ensemble, root, [self.kind]), self.kind)

    def decode(self, content: bytes) -> dict[str, Any]:
        return decode_object(content)


class _TreeSource:
    def __init__(self, tree: SchedulerTree, kind: str) -> None:
        self._tree, self._kind = tree, kind
        self._problems: list[str] = []

    def begin_snapshot(self, known: Collection[Key], kinds: Collection[str]) -> None:
        self._tree.begin_snapshot()

    def poll(self, timeout: float) -> Delivery:
        changes, coverage = self._tree.poll(timeout)
        if coverage:
            self._problems = [f"{coverage.absent.get(self._kind)}; check the root"] if coverage.rootless else []
        return Delivery(changes, coverage, problems=self._problems)

    def close(self) -> None:
        self._tree.close()
