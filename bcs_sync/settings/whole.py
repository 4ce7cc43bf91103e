"""The settings as a whole: the rules that span several tables, and which clusters go to which targets."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from bcs_sync.api.table import LocalPath, Table, suggestion
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import ANY_CASE, LIST, Hosts, Interval, Login, RedisUrl, ShownField, TimeZone, Whole
from bcs_sync.errors import SyncError
from bcs_sync.settings.clusters import Cluster
from bcs_sync.settings.plugins import AUTOSCALER, TARGET_NAMES
from bcs_sync.settings.tables import (
    Autoscaler,
    Cmdb,
    Dns,
    Election,
    Flower,
    Guard,
    Metrics,
    Netservice,
    Paas,
    Sentinel,
    Storage,
)


class Settings(Table):
    _secret_keys = ("redis", "zookeeper_auth")

    redis: RedisUrl | None = None
    redis_tls: Tls | None = None
    redis_sentinel: Sentinel | None = None
    reconcile_interval: Interval = 300
    shards: Annotated[Whole, Field(ge=1, le=256)] = 8
    timezone: TimeZone = "UTC"
    state_dir: LocalPath = Field(default=Path(".bcs-sync"), validate_default=True)
    liveness_dir: LocalPath | None = None
    log_format: Annotated[Literal["text", "json"], ANY_CASE] = "text"
    show_fields: Annotated[list[ShownField], LIST] = []
    bcs_zookeeper: Hosts | None = None
    zookeeper_auth: Login | None = None
    zookeeper_tls: Tls | None = None
    clusters: list[Cluster] = []
    storage: Storage | None = None
    cmdb: Cmdb | None = None
    netservice: Netservice = Netservice()
    paas: Paas | None = None
    election: Election = Election()
    guard: Guard = Guard()
    flower: Flower = Flower()
    metrics: Metrics | None = None
    dns: Dns | None = None
    autoscaler: Autoscaler | None = None

    # A target without a model of its own gets its table as it was written.
    model_config = ConfigDict(extra="allow")

    @classmethod
    def _keys(cls) -> list[str]:
        return list(dict.fromkeys([*super()._keys(), *TARGET_NAMES]))

    @model_validator(mode="after")
    def _check_clusters(self) -> Self:
        seen: dict[str, int] = {}
        for index, cluster in enumerate(self.clusters):
            place = f"clusters[{index}]"
            if (first := seen.setdefault(cluster.id.lower(), index)) != index:
                raise ValueError(f"{place}.id: {cluster.id} is already the id of clusters[{first}]")
            for target in cluster.targets or ():
                if target not in self.target_names and not (target == AUTOSCALER and self.autoscaler):
                    raise ValueError(f"{place}.targets: names {target}, but there is no [{target}] table")
                if target == "cmdb" and cluster.biz_id is None and not self.paas:
                    raise ValueError(f"{place}.targets: names cmdb, but the cluster has no biz_id")
            if cluster.source == "storage" and not (self._can_find_storage or cluster.bcs_zookeeper):
                raise ValueError(f"{place}.source: storage cannot be found; give storage.urls or bcs_zookeeper")
            if (
                cluster.source == "kubernetes"
                and not self.uses_embedded_store
                and self.storage
                and not (self._can_find_storage or cluster.bcs_zookeeper)
            ):
                raise ValueError(f"{place}: storage cannot be found; give storage.urls or bcs_zookeeper")
            if "dns" in self.targets_of(cluster) and (first := seen.setdefault(f" {cluster._number}", index)) != index:
                raise ValueError(f"{place}.id: its DNS names would be those of clusters[{first}], whose id ends alike")
        return self

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        if self.paas and not self.cmdb:
            raise ValueError("paas: its clusters go to CMDB, but there is no [cmdb] table")
        if self.paas and not self._can_find_storage:
            raise ValueError("paas: its clusters are read from storage; give storage.urls or bcs_zookeeper")
        if self.redis_tls and not (self.redis and self.redis.get_secret_value().startswith("rediss:")):
            raise ValueError("redis_tls: this needs a `redis` that starts with rediss://")
        if self.redis_sentinel and not (self.redis and self.redis.get_secret_value().startswith("sentinel:")):
            raise ValueError("redis_sentinel: this needs a `redis` that starts with sentinel://")
        return self

    @property
    def _can_find_storage(self) -> bool:
        return bool(self.bcs_zookeeper or (self.storage and (self.storage.urls or self.storage.zookeeper)))

    @property
    def uses_embedded_store(self) -> bool:
        return all(getattr(self, name, None) is None for name in (*TARGET_NAMES, AUTOSCALER))

    @property
    def target_names(self) -> list[str]:
        """The targets that are set up. The embedded store counts as storage."""
        named = [name for name in TARGET_NAMES if getattr(self, name, None) is not None]
        return ["storage"] if self.uses_embedded_store else named

    def targets_of(self, cluster: Cluster) -> list[str]:
        return [
            name
            for name in self.target_names
            if (cluster.targets is None or name in cluster.targets)
            and name != cluster.source
            and (name != "cmdb" or cluster.biz_id is not None)
            and (name != "dns" or cluster.source == "zookeeper")
        ]

    def _autoscaled(self, cluster: str | None = None, target: str | None = None) -> list[Cluster]:
        if not self.autoscaler or (target or AUTOSCALER).strip().lower() != AUTOSCALER:
            return []
        clusters = self.clusters if cluster is None else [self.cluster(cluster)]
        return [
            each
            for each in clusters
            if each.source == "zookeeper" and (each.targets is None or AUTOSCALER in each.targets)
        ]

    def _variant(self, target: str) -> str:
        """Its name, and after a dot whatever makes its records different ones, as in "cmdb.kube"."""
        api = "embedded" if self.uses_embedded_store else getattr(getattr(self, target, None), "api", None)
        return f"{target}.{api}" if api else target

    def _is_serial(self, target: str) -> bool:
        """Its records depend on each other, so all those of one cluster go through one shard."""
        return target == "dns" or (target == "cmdb" and self.cmdb is not None and self.cmdb.api == "kube")

    def cluster(self, cluster_id: str) -> Cluster:
        for cluster in self.clusters:
            if cluster.id.lower() == cluster_id.strip().lower():
                return cluster
        known = [cluster.id for cluster in self.clusters]
        hint = suggestion(cluster_id.upper(), known) if known else "there are none"
        raise SyncError(f"unknown cluster {cluster_id!r}; {hint}")

    def select(self, cluster: str | None = None, target: str | None = None) -> list[tuple[Cluster, str]]:
        """Every pair of a cluster and one of its targets, narrowed by name."""
        clusters = self.clusters if cluster is None else [self.cluster(cluster)]
        pairs = [(each, name) for each in clusters for name in self.targets_of(each)]
        if target is None:
            return pairs
        wanted = target.strip().lower()
        if (chosen := [pair for pair in pairs if pair[1] == wanted]) or self._autoscaled(cluster, target):
            return chosen
        in_use = sorted({name for _, name in pairs} | {AUTOSCALER for _ in self._autoscaled(cluster)})
        hint = suggestion(wanted, in_use) if in_use else "it syncs to none"
        raise SyncError(f"{cluster or 'this fleet'} has no target {target!r}; {hint}")
