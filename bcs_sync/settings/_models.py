"""The tables of the settings file, and the rules that span several keys."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from bcs_sync.errors import SyncError
from bcs_sync.settings._table import LocalPath, Table, suggestion
from bcs_sync.settings._tls import Tls
from bcs_sync.settings._values import (
    ANY_CASE,
    LIST,
    Address,
    ClusterId,
    Ensemble,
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
)

_TARGETS = ("storage", "cmdb")

_BizId = Annotated[Whole, Field(gt=0)]
_Concurrency = Annotated[Whole, Field(ge=1, le=64)]
_Interval = Annotated[Number, Field(ge=1, le=604_800)]
_Rate = Annotated[Number, Field(ge=1)]
_Timeout = Annotated[Number, Field(gt=0, le=120)]


class Cluster(Table):
    _secret_keys = ("zookeeper_auth",)

    id: ClusterId
    source: Annotated[Literal["zookeeper", "storage"], ANY_CASE] = "zookeeper"
    type: Annotated[Literal["mesos", "k8s"], ANY_CASE] | None = None
    zookeeper: Ensemble | None = None
    zookeeper_auth: Login | None = None
    zookeeper_tls: Tls | None = None
    bcs_zookeeper: Hosts | None = None
    netservice_zookeeper: Hosts | None = None
    biz_id: _BizId | None = None
    former_biz_ids: Annotated[list[_BizId], LIST] = []
    targets: Annotated[list[Annotated[Literal["storage", "cmdb"], ANY_CASE]], LIST] | None = None
    dry_run: bool = False

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.source == "zookeeper":
            if self.zookeeper is None:
                raise ValueError('zookeeper: this key is required, unless source = "storage"')
            if self.type == "k8s":
                raise ValueError('type: only a Mesos cluster can have source = "zookeeper"')
        elif "storage" in (self.targets or ()):
            raise ValueError("targets: a cluster that is read from storage never writes to it")
        elif not self.type and "mesos" not in self.id.lower() and "k8s" not in self.id.lower():
            raise ValueError('type: the id does not tell, so give "mesos" or "k8s"')
        return self

    @property
    def is_mesos(self) -> bool:
        return self.type == "mesos" if self.type else self.source == "zookeeper" or "mesos" in self.id.lower()


class Storage(Table):
    _secret_keys = ("token",)

    urls: Annotated[list[HttpUrl], Field(min_length=1), LIST] | None = None
    zookeeper: Hosts | None = None
    token: Token | None = None
    tls: Tls | None = None
    timeout: _Timeout = 5
    concurrency: _Concurrency = 8
    max_writes_per_second: _Rate | None = None
    list_interval: Annotated[Number, Field(ge=1, le=60)] = 50


class Cmdb(Table):
    url: HttpUrl
    api: Annotated[Literal["pods"], ANY_CASE] = "pods"
    user: HeaderText = "admin"
    supplier_id: HeaderText = "0"
    tls: Tls | None = None
    timeout: _Timeout = 5
    concurrency: _Concurrency = 2
    max_writes_per_second: _Rate | None = None
    topology_interval: _Interval = 100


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

    # Reserved names: accepted, and reported by `status` as having no effect.
    dns: dict[str, Any] | None = Field(default=None, repr=False)
    autoscaler: dict[str, Any] | None = Field(default=None, repr=False)

    @model_validator(mode="after")
    def _check_clusters(self) -> Self:
        seen: dict[str, int] = {}
        for index, cluster in enumerate(self.clusters):
            place = f"clusters[{index}]"
            if (first := seen.setdefault(cluster.id.lower(), index)) != index:
                raise ValueError(f"{place}.id: {cluster.id} is already the id of clusters[{first}]")
            for target in cluster.targets or ():
                if target not in self.target_names:
                    raise ValueError(f"{place}.targets: names {target}, but there is no [{target}] table")
                if target == "cmdb" and cluster.biz_id is None and not self.paas:
                    raise ValueError(f"{place}.targets: names cmdb, but the cluster has no biz_id")
            if cluster.source == "storage" and not (self._can_find_storage or cluster.bcs_zookeeper):
                raise ValueError(f"{place}.source: storage cannot be found; give storage.urls or bcs_zookeeper")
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
        return not any(getattr(self, name) for name in _TARGETS)

    @property
    def target_names(self) -> list[str]:
        """The targets that are set up. The embedded store counts as storage."""
        return [name for name in _TARGETS if getattr(self, name)] or ["storage"]

    def targets_of(self, cluster: Cluster) -> list[str]:
        return [
            name
            for name in self.target_names
            if (cluster.targets is None or name in cluster.targets)
            and name != cluster.source
            and (name != "cmdb" or cluster.biz_id is not None)
        ]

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
        if chosen := [pair for pair in pairs if pair[1] == wanted]:
            return chosen
        in_use = sorted({name for _, name in pairs})
        hint = suggestion(wanted, in_use) if in_use else "it syncs to none"
        raise SyncError(f"{cluster or 'this fleet'} has no target {target!r}; {hint}")
