"""The [storage] table, and the rules for clusters that are read from storage or go there."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from bcs_sync.api.rules import ClusterUse, Idle, IdleRules, SettingsSpec, Tables, given, tls_without_https
from bcs_sync.api.table import Effect, MustAgree, TokenTable
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import LIST, Concurrency, Hosts, HttpUrl, Number, Rate, Timeout, Token
from bcs_sync.model.findings import Finding
from bcs_sync.systems.kubernetes.settings import KubernetesCluster
from bcs_sync.systems.mesos.idle import has_pools


class Storage(TokenTable):
    urls: Annotated[Annotated[list[HttpUrl], Field(min_length=1), LIST] | None, Effect.RESTART, MustAgree] = None
    zookeeper: Annotated[Hosts | None, Effect.RESTART, MustAgree] = None
    token: Annotated[Token | None, Effect.REOPEN] = None
    tls: Annotated[Tls | None, Effect.REOPEN] = None
    timeout: Annotated[Timeout, Effect.REOPEN] = 5
    concurrency: Annotated[Concurrency, Effect.REOPEN] = 32
    max_writes_per_second: Annotated[Rate | None, Effect.REOPEN, MustAgree] = None
    list_interval: Annotated[Number, Field(ge=1, le=60), Effect.REOPEN] = 50


class StoredCluster(KubernetesCluster):
    """One that may be read from storage."""

    # They concern an API server, so [defaults] does not give them to such a cluster.
    unused_keys: ClassVar[tuple[str, ...]] = (
        *("kubeconfig", "context", "masks", "watch_timeout", "managed_fields"),
        *("label_selectors", "events", "system_events"),
    )

    @model_validator(mode="after")
    def _check_stored(self) -> Self:
        if self.source == "storage" and "storage" in (self.targets or ()):
            raise ValueError("targets: a cluster that is read from storage never writes to it")
        if self.source == "storage" and not (self.type or "mesos" in self.id.lower() or "k8s" in self.id.lower()):
            raise ValueError('type: the id does not tell, so give "mesos" or "k8s"')
        return self


def can_be_found(settings: Tables) -> bool:
    """For every cluster, whatever its own keys."""
    storage = settings.table("storage")
    return bool(settings.table("bcs_zookeeper") or (storage and (storage.urls or storage.zookeeper)))


def _check(settings: Tables, uses: Sequence[ClusterUse]) -> None:
    cause = "storage cannot be found; give storage.urls or bcs_zookeeper"
    for use in uses:
        if can_be_found(settings) or use.cluster.bcs_zookeeper:
            continue
        if use.cluster.source == "storage":
            raise ValueError(f"{use.place}.source: {cause}")
        if use.cluster.source == "kubernetes" and settings.table("storage"):
            raise ValueError(f"{use.place}: {cause}")


class StorageRules(IdleRules):
    def of_tables(self, uses: Sequence[ClusterUse]) -> Idle:
        if not (storage := self.settings.table("storage")):
            return
        is_read = any(use.cluster.source == "storage" for use in uses)
        is_written = any("storage" in use.targets for use in uses)
        if not (is_read or is_written):
            yield "storage", Finding("idle-storage")
        if storage.urls:
            yield from given(storage, "storage", ["zookeeper"], Finding("idle-storage-has-urls"))
        if not is_read:
            yield from given(storage, "storage", ["list_interval"], Finding("idle-storage-unread"))
        if not is_written:
            keys = ["concurrency", "max_writes_per_second"]
            yield from given(storage, "storage", keys, Finding("idle-storage-unwritten"))
        serves_netservice = not self.settings.table("netservice").tls and any(map(has_pools, uses))
        if storage.urls and not serves_netservice:
            yield from tls_without_https(storage, "storage", storage.urls)


SETTINGS = SettingsSpec(cluster=StoredCluster, sample_cluster={"type": "k8s"}, check=_check, idle=StorageRules, rank=30)
