"""The settings as a whole: the rules that span several tables, and which clusters go to which targets."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, PrivateAttr, ValidationError, ValidationInfo, create_model, model_validator

from bcs_sync.api.provider import ProviderTable
from bcs_sync.api.specs import TargetSpec
from bcs_sync.api.table import Effect, LocalPath, MustAgree, Table
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import (
    ANY_CASE,
    LIST,
    Hosts,
    Interval,
    Login,
    ShownField,
    TimeZone,
    Whole,
)
from bcs_sync.errors import SyncError
from bcs_sync.ledger.servers import RedisServers, Sentinel, Server
from bcs_sync.logs import describe_fault
from bcs_sync.model.cluster_patterns import is_one_id, matching, unknown_cluster
from bcs_sync.model.words import suggestion
from bcs_sync.settings.clusters import AnyCluster, Cluster, ClusterTable
from bcs_sync.settings.defaults import completed_table, validated
from bcs_sync.settings.history import History
from bcs_sync.settings.plugins import AUTOSCALER, PROVIDERS, SOURCES, TARGETS
from bcs_sync.settings.redis_urls import LOST, URL_FILE, FormerLedgerUrl, LedgerUrl, RedisUrl
from bcs_sync.settings.tables import Flower, Guard, Metrics
from bcs_sync.systems.cmdb.settings import Cmdb
from bcs_sync.systems.dns.settings import Dns, number_in
from bcs_sync.systems.handover.settings import ElectionTable
from bcs_sync.systems.mesos.settings import AutoscalerTable, Netservice
from bcs_sync.systems.paas.settings import Paas
from bcs_sync.systems.storage.settings import Storage

Patterns = Annotated[list[Annotated[str, Field(min_length=1)]], LIST]


class Settings(Table):
    secret_keys = ("redis", "ledger", "former_ledger", "zookeeper_auth")

    redis: Annotated[RedisUrl | None, Effect.RESTART] = None
    redis_tls: Annotated[Tls | None, Effect.RESTART] = None
    redis_sentinel: Annotated[Sentinel | None, Effect.RESTART] = None
    ledger: Annotated[LedgerUrl | None, Effect.RESTART] = None
    former_ledger: Annotated[FormerLedgerUrl | None, Effect.RESTART] = None
    ledger_tls: Annotated[Tls | None, Effect.RESTART] = None
    ledger_sentinel: Annotated[Sentinel | None, Effect.RESTART] = None
    reconcile_interval: Annotated[Interval, Effect.LIVE, MustAgree] = 300
    shards: Annotated[Whole, Field(ge=1, le=256), Effect.RESTART] = 8
    timezone: Annotated[TimeZone, Effect.RESTART, MustAgree] = "UTC"
    state_dir: Annotated[LocalPath, Effect.RESTART] = Field(default=Path(".bcs-sync"), validate_default=True)
    liveness_dir: Annotated[LocalPath | None, Effect.RESTART] = None
    log_format: Annotated[Literal["text", "json"], ANY_CASE, Effect.RESTART] = "text"
    show_fields: Annotated[list[ShownField], LIST, Effect.LIVE] = []
    bcs_zookeeper: Annotated[Hosts | None, Effect.RESTART, MustAgree] = None
    zookeeper_auth: Annotated[Login | None, Effect.RESNAPSHOT] = None
    zookeeper_tls: Annotated[Tls | None, Effect.RESNAPSHOT] = None
    include: Annotated[Patterns, Effect.LIVE] = []
    defaults: Annotated[dict[str, Any], Effect.LIVE] = {}
    clusters: Annotated[list[AnyCluster], Effect.LIVE] = []
    storage: Storage | None = None
    cmdb: Cmdb | None = None
    netservice: Netservice = Netservice()
    paas: Paas | None = None
    election: ElectionTable = ElectionTable()
    guard: Guard = Guard()
    history: History = History()
    flower: Flower = Flower()
    metrics: Annotated[Metrics | None, Effect.RESTART] = None
    dns: Dns | None = None
    autoscaler: AutoscalerTable | None = None

    # The tables of plugins' targets and providers.
    model_config = ConfigDict(extra="allow")

    # Where each of `clusters` is written, if any file is included.
    _places: list[str] = PrivateAttr([])

    @classmethod
    def known_keys(cls) -> list[str]:
        return list(dict.fromkeys([*super().known_keys(), *TARGETS.names, *PROVIDERS.names]))

    # It runs after the next, whose tables it needs.
    @model_validator(mode="before")
    @classmethod
    def _complete_clusters(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        if given.get("defaults") is not None:
            given = given | {"defaults": validated(given["defaults"], info.context)}
        providers = {name: given[name] for name in PROVIDERS.names if given.get(name)}
        if not isinstance(clusters := given.get("clusters"), list) or not (providers or given.get("defaults")):
            return given
        tables = [each if isinstance(each, ClusterTable) else ClusterTable(each) for each in clusters]
        return given | {"clusters": [completed_table(each, given.get("defaults") or {}, providers) for each in tables]}

    @model_validator(mode="before")
    @classmethod
    def _validate_plugins_tables(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        for name, value in given.items():
            if isinstance(value, dict) and name not in cls.known_keys():
                raise ValueError(_why_unknown(name, cls.known_keys()))
        fields: dict[str, Any] = {
            name: (plugins.load(name).settings, ...)
            for plugins in (TARGETS, PROVIDERS)
            for name in plugins.names
            if name not in cls.model_fields and given.get(name) is not None
        }
        if not fields:
            return given
        # Within a model, so that an error names the table.
        try:
            return given | dict(create_model("Tables", **fields).model_validate(given, context=info.context))
        except ValidationError:
            raise
        except Exception as error:
            raise ValueError(f"{', '.join(fields)}: the plugin's validator raised {describe_fault(error)}") from None

    @model_validator(mode="after")
    def _check_clusters(self, info: ValidationInfo) -> Self:
        self._places = (info.context or {}).get("places", self._places)
        first_with_id: dict[str, int] = {}
        first_with_dns_number: dict[str, int] = {}
        for index, cluster in enumerate(self.clusters):
            place = self.place_of(index)
            if (first := first_with_id.setdefault(cluster.id.lower(), index)) != index:
                raise ValueError(f"{place}.id: {cluster.id} is already the id of {self.place_of(first)}")
            self._check_targets_of(cluster, place)
            self._check_storage_of(cluster, place)
            goes_to_dns = "dns" in self.targets_of(cluster)
            if goes_to_dns and (first := first_with_dns_number.setdefault(number_in(cluster.id), index)) != index:
                other = self.place_of(first)
                raise ValueError(f"{place}.id: its DNS names would be those of {other}, whose id ends alike")
        return self

    def _check_targets_of(self, cluster: Cluster, place: str) -> None:
        for target in cluster.targets or ():
            if target not in self.target_names and not (target == AUTOSCALER and self.autoscaler):
                raise ValueError(f"{place}.targets: names {target}, but there is no [{target}] table")
            if target == "cmdb" and cluster.biz_id is None and not self.providers:
                raise ValueError(f"{place}.targets: names cmdb, but the cluster has no biz_id")
            listed = cluster.model_copy(update={"biz_id": 1})  # a provider may yet give it one
            if target != AUTOSCALER and not self.target_spec(target).accepts(listed):
                raise ValueError(f"{place}.targets: {target} does not take this cluster")

    def _check_storage_of(self, cluster: Cluster, place: str) -> None:
        if self._can_find_storage or cluster.bcs_zookeeper:
            return
        cause = "storage cannot be found; give storage.urls or bcs_zookeeper"
        if cluster.source == "storage":
            raise ValueError(f"{place}.source: {cause}")
        if cluster.source == "kubernetes" and self.storage:
            raise ValueError(f"{place}: {cause}")

    @model_validator(mode="after")
    def _try_specs(self) -> Self:
        """So that a broken one is named at the start, and does not stop a watcher that also serves others."""
        for cluster in self.clusters:
            SOURCES.load(cluster.source).kinds(cluster)
            for target in self.targets_of(cluster):
                if kinds := self.target_spec(target).kinds:
                    kinds(cluster)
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
        ledgers = [url.get_secret_value() for url in (self.ledger, self.former_ledger) if url]
        if self.ledger_tls and not any(url.startswith("rediss") for url in ledgers):
            raise ValueError("ledger_tls: this needs a `ledger` that starts with rediss:// or rediss+cluster://")
        if self.ledger_sentinel and not any(url.startswith("sentinel:") for url in ledgers):
            raise ValueError("ledger_sentinel: this needs a `ledger` that starts with sentinel://")
        return self

    def place_of(self, index: int) -> str:
        """Where one of `clusters` is written, for a message."""
        return self._places[index] if index < len(self._places) else f"clusters[{index}]"

    @property
    def redis_servers(self) -> RedisServers:
        def server(key: str, tls: Tls | None, sentinel: Sentinel | None) -> Server | None:
            return Server(key, url.get_secret_value(), tls, sentinel) if (url := getattr(self, key)) else None

        broker = server("redis", self.redis_tls, self.redis_sentinel)
        ledger, former = (server(key, self.ledger_tls, self.ledger_sentinel) for key in ("ledger", "former_ledger"))
        is_lost = former is not None and former.url == LOST
        return RedisServers(
            redis=broker or self.state_dir / URL_FILE,
            shards=self.shards,
            ledger=None if broker and ledger and ledger.address == broker.address else ledger,
            former_ledger=None if is_lost else former,
            is_former_ledger_lost=is_lost,
        )

    @property
    def _can_find_storage(self) -> bool:
        return bool(self.bcs_zookeeper or (self.storage and (self.storage.urls or self.storage.zookeeper)))

    @property
    def uses_embedded_store(self) -> bool:
        return not (self._named_targets() or self.autoscaler)

    @property
    def providers(self) -> dict[str, ProviderTable]:
        """The tables of the providers that are set up."""
        return {name: table for name in PROVIDERS.names if (table := getattr(self, name, None)) is not None}

    @property
    def target_names(self) -> list[str]:
        """The targets that are set up. The embedded store counts as storage."""
        return ["storage"] if self.uses_embedded_store else self._named_targets()

    def _named_targets(self) -> list[str]:
        return [name for name in _targets_in_order() if getattr(self, name, None) is not None]

    def targets_of(self, cluster: Cluster) -> list[str]:
        return [
            name
            for name in self.target_names
            if (cluster.targets is None or name in cluster.targets) and self.target_spec(name).accepts(cluster)
        ]

    def target_spec(self, target: str) -> TargetSpec:
        spec = TARGETS.load(target)
        return spec.variants.get(getattr(getattr(self, target, None), "api", ""), spec) if spec.variants else spec

    def autoscaled(self, cluster: str | None = None, target: str | None = None) -> list[Cluster]:
        if not self.autoscaler or (target or AUTOSCALER).strip().lower() != AUTOSCALER:
            return []
        return [
            each
            for each in self._matching(cluster)
            if each.source == "zookeeper" and (each.targets is None or AUTOSCALER in each.targets)
        ]

    def variant_of(self, target: str) -> str:
        """Its name, and after a dot whatever makes its records different ones, as in "cmdb.kube"."""
        if self.uses_embedded_store:
            return f"{target}.embedded"
        table = getattr(self, target, None)
        return f"{target}.{table.api}" if table and TARGETS.load(target).variants else target

    def cluster(self, cluster_id: str) -> Cluster:
        for cluster in self.clusters:
            if cluster.id.lower() == cluster_id.strip().lower():
                return cluster
        raise unknown_cluster(cluster_id, [cluster.id for cluster in self.clusters])

    def _matching(self, pattern: str | None) -> list[Cluster]:
        if pattern is None:
            return self.clusters
        if is_one_id(pattern):
            return [self.cluster(pattern)]
        chosen = matching(pattern, [each.id for each in self.clusters])
        return [each for each in self.clusters if each.id in chosen]

    def select(self, cluster: str | None = None, target: str | None = None) -> list[tuple[Cluster, str]]:
        """Every pair of a cluster and one of its targets, narrowed by name. `cluster` may be a pattern."""
        pairs = [(each, name) for each in self._matching(cluster) for name in self.targets_of(each)]
        if target is None:
            return pairs
        wanted = target.strip().lower()
        if (chosen := [pair for pair in pairs if pair[1] == wanted]) or self.autoscaled(cluster, target):
            return chosen
        in_use = sorted({name for _, name in pairs} | {AUTOSCALER for _ in self.autoscaled(cluster)})
        hint = suggestion(wanted, in_use) if in_use else "it syncs to none"
        raise SyncError(f"{cluster or 'this fleet'} has no target {target!r}; {hint}")


# "control" and "autoscale" are the pools that belong to no target.
_TAKEN = {*dir(Settings), *Settings.model_fields, "control", "autoscale"}
TARGETS.reserve(_TAKEN - {"storage", "cmdb", "dns"})
PROVIDERS.reserve({*_TAKEN, *TARGETS.names} - {"paas"})


def _why_unknown(table: str, known: list[str]) -> str:
    if table in (*TARGETS.ignored, *PROVIDERS.ignored):
        return f"the plugin {table} cannot be used, since bcs-sync has another use for its name; rename its entry point"
    return f"unknown key {table!r}, and no plugin of that name is installed; {suggestion(table, known)}"


@cache
def _targets_in_order() -> list[str]:
    return [name for name in Settings.known_keys() if name in TARGETS.names]
