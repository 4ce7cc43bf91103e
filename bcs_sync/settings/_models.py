"""The tables of the settings file, and the rules that span several keys."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from bcs_sync._parts import AUTOSCALER, TARGET_NAMES
from bcs_sync.errors import SyncError
from bcs_sync.settings._clusters import Cluster
from bcs_sync.settings._table import LocalPath, Table, suggestion
from bcs_sync.settings._tls import Tls
from bcs_sync.settings._values import (
    ANY_CASE,
    LIST,
    Address,
    EtcdPath,
    HeaderText,
    Hosts,
    HttpUrl,
    Listen,
    Login,
    Number,
    RedisUrl,
    TimeZone,
    Token,
    Whole,
    Zone,
)

_Concurrency = Annotated[Whole, Field(ge=1, le=64)]
_Interval = Annotated[Number, Field(ge=1, le=604_800)]
_Pause = Annotated[Number, Field(ge=0, le=86_400)]
_Rate = Annotated[Number, Field(ge=1)]
_Timeout = Annotated[Number, Field(gt=0, le=120)]


class Storage(Table):
    _secret_keys = ("token",)

    urls: Annotated[list[HttpUrl], Field(min_length=1), LIST] | None = None
    zookeeper: Hosts | None = None
    token: Token | None = None
    tls: Tls | None = None
    timeout: _Timeout = 5
    concurrency: _Concurrency = 32
    max_writes_per_second: _Rate | None = None
    list_interval: Annotated[Number, Field(ge=1, le=60)] = 50


class Cmdb(Table):
    _secret_keys = ("app_secret",)

    url: HttpUrl
    api: Annotated[Literal["pods", "kube"], ANY_CASE] = "pods"
    user: HeaderText = "admin"
    supplier_id: HeaderText = "0"
    tls: Tls | None = None
    timeout: _Timeout = 5
    concurrency: _Concurrency = 2
    max_writes_per_second: _Rate | None = None
    topology_interval: _Interval = 100
    app_code: HeaderText | None = None
    app_secret: Token | None = None
    tenant_id: HeaderText | None = None
    record_environment: bool = False
    record_arguments: bool = False

    @model_validator(mode="after")
    def _check_gateway(self) -> Self:
        if (self.app_code is None) != (self.app_secret is None):
            raise ValueError("give both app_code and app_secret, or neither")
        if self.app_code and self.api != "kube":
            raise ValueError('app_code: the API gateway has only api = "kube"')
        return self


class Dns(Table):
    etcd: Annotated[list[HttpUrl], Field(min_length=1), LIST]
    zone: Zone = "bcs.com"
    path: EtcdPath = "/bluekingdns"
    ttl: Annotated[Whole, Field(ge=1, le=86_400)] = 5
    tls: Tls | None = None
    timeout: _Timeout = 5
    concurrency: _Concurrency = 8
    max_writes_per_second: _Rate | None = None


class Autoscaler(Table):
    cadvisor_port: Annotated[Whole, Field(ge=1, le=65535)] = 4194
    interval: Annotated[Number, Field(ge=0.1, le=3600)] = 10
    timeout: _Timeout = 3
    tolerance: Annotated[Number, Field(ge=0, lt=1)] = 0.2
    up_cooldown: _Pause = 180
    down_cooldown: _Pause = 300
    down_window: _Pause = 300
    tls: Tls | None = None


class Netservice(Table):
    interval: _Interval = 60
    timeout: _Timeout = 20
    tls: Tls | None = None


class Paas(Table):
    _secret_keys = ("app_secret",)

    url: HttpUrl
    environment: str
    app_code: HeaderText | None = None
    app_secret: Token | None = None
    include: Annotated[list[str], LIST] = ["*"]
    exclude: Annotated[list[str], LIST] = []
    dry_run: bool = False
    interval: _Interval = 600
    timeout: _Timeout = 20
    tls: Tls | None = None


class Election(Table):
    enabled: bool = True
    address: Annotated[str, Field(pattern=r"^[\w.:-]+$")] = "127.0.0.1"
    scheme: Annotated[Literal["http", "https"], ANY_CASE] = "http"
    rewrite_interval: Annotated[Number, Field(ge=1, le=200)] = 180


class Guard(Table):
    """Inferred deletions are held when they exceed both limits."""

    max_count: Annotated[Whole, Field(ge=0)] = 10
    max_percent: Annotated[Number, Field(ge=0, le=100)] = 30


class Sentinel(Table):
    _secret_keys = ("password",)

    master: HeaderText = "mymaster"
    password: Token | None = None


class Flower(Table):
    _secret_keys = ("basic_auth",)

    listen: Listen = Address("127.0.0.1", 5555)
    basic_auth: Login | None = None


class Metrics(Table):
    listen: Listen = Address("127.0.0.1", 9108)


class Settings(Table):
    _secret_keys = ("redis", "zookeeper_auth")

    redis: RedisUrl | None = None
    redis_tls: Tls | None = None
    redis_sentinel: Sentinel | None = None
    reconcile_interval: _Interval = 300
    shards: Annotated[Whole, Field(ge=1, le=256)] = 8
    timezone: TimeZone = "UTC"
    state_dir: LocalPath = Field(default=Path(".bcs-sync"), validate_default=True)
    liveness_dir: LocalPath | None = None
    log_format: Annotated[Literal["text", "json"], ANY_CASE] = "text"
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
