"""The [storage] table."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from bcs_sync.api.table import Effect, MustAgree, Table
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import (
    LIST,
    Concurrency,
    Hosts,
    HttpUrl,
    Number,
    Rate,
    Timeout,
    Token,
)
from bcs_sync.systems.kubernetes.settings import KubernetesCluster


class Storage(Table):
    secret_keys = ("token",)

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
