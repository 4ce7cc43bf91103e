"""For the informer: one kind of a Kubernetes cluster, from its API server."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from bcs_sync.api import Setup
from bcs_sync.api.errors import SourceLost
from bcs_sync.api.source import Delivery, Source
from bcs_sync.errors import SettingsError
from bcs_sync.model.findings import Finding
from bcs_sync.model.objects import Coverage
from bcs_sync.systems.kubernetes import objects
from bcs_sync.systems.kubernetes.kinds import checked_kind, entry_of
from bcs_sync.systems.kubernetes.settings import KubernetesCluster
from bcs_sync.systems.kubernetes.source import KubernetesSource


class KubernetesFeed:
    def __init__(
        self,
        kubeconfig: str | PathLike[str] | None,
        kind: str,
        context: str | None,
        namespaces: Sequence[str] | None,
        label_selector: str | None,
    ) -> None:
        try:
            full_name = checked_kind(kind.strip())
        except ValueError as error:
            raise SettingsError(f"kind: {error}") from None
        self.kind = entry_of(full_name).kind
        self._cluster = KubernetesCluster.model_validate(
            {
                "id": "informer",
                "source": "kubernetes",
                "kubeconfig": kubeconfig,
                "context": context,
                "kinds": [full_name],
                "namespaces": namespaces,
                "label_selectors": {self.kind: label_selector} if label_selector else {},
            }
        )
        self._identity: str | None = None

    def open(self) -> Source:
        return _CautiousSource(Setup(None, self._cluster, [self.kind]), self)

    def decode(self, content: bytes) -> dict[str, Any]:
        return objects.decode(content)

    def identify(self, identity: str) -> None:
        self._identity = self._identity or identity
        if identity != self._identity:
            uids = Finding("uid-changed", now=identity, old=self._identity)
            raise SourceLost(Finding("other-cluster-answers", uids=uids))


class _CautiousSource(KubernetesSource):
    """No guard stands behind it, so neither a stranger nor a kind that is not served may empty the cache."""

    def __init__(self, setup: Setup[None, KubernetesCluster], feed: KubernetesFeed) -> None:
        super().__init__(setup, finds_workloads=False)
        self._feed = feed

    def poll(self, timeout: float) -> Delivery:
        delivery = super().poll(timeout)
        if delivery.identity:
            self._feed.identify(delivery.identity)
        if coverage := delivery.coverage:
            return delivery._replace(coverage=Coverage(incomplete={**coverage.absent, **coverage.incomplete}))
        return delivery
