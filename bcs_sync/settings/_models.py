"""The tables of the settings file, and the rules that span several keys."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from bcs_sync.errors import SyncError
from bcs_sync.settings._values import (
    ANY_CASE,
    LIST,
    Address,
    ClusterId,
    Ensemble,
    HeaderText,
    HttpUrl,
    Listen,
    Login,
    Number,
    RedisUrl,
    TimeZone,
    Whole,
)

_TARGETS = ("storage", "cmdb")


def _suggestion(word: str, choices: list[str]) -> str:
    close = get_close_matches(word, choices, n=1)
    return f"did you mean {close[0]}?" if close else f"expected one of {', '.join(choices)}"


def _folder(info: ValidationInfo) -> Path:
    """Relative paths start at the settings file."""
    return Path((info.context or {}).get("folder", ""))


class _Table(BaseModel):
    model_config = ConfigDict(
        frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True, hide_input_in_errors=True
    )

    # Each of these may be given as <key>_file instead.
    _secret_keys: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def _keys(cls) -> list[str]:
        return [*cls.model_fields, *(f"{key}_file" for key in cls._secret_keys)]

    @model_validator(mode="before")
    @classmethod
    def _check_keys_and_read_secrets(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key in cls._keys():
                continue
            if key in Settings._keys():
                raise ValueError(f"{key} belongs at the top of the file, before the first table")
            raise ValueError(f"unknown key {key!r}; {_suggestion(key, cls._keys())}")
        table = dict(given)
        for key in cls._secret_keys:
            if (name := table.pop(f"{key}_file", None)) is None:
                continue
            if key in table:
                raise ValueError(f"give {key} or {key}_file, not both")
            path = _folder(info) / Path(str(name).strip()).expanduser()
            try:
                table[key] = path.read_text(encoding="utf-8-sig")
            except OSError as error:
                raise ValueError(f"{key}_file: cannot read {path}: {error.strerror}") from None
            except UnicodeDecodeError:
                raise ValueError(f"{key}_file: {path} is not UTF-8 text") from None
        return table


class Cluster(_Table):
    _secret_keys = ("zookeeper_auth",)

    id: ClusterId
    source: Annotated[Literal["zookeeper"], ANY_CASE] = "zookeeper"
    type: Annotated[Literal["mesos"], ANY_CASE] = "mesos"
    zookeeper: Ensemble
    zookeeper_auth: Login | None = None
    biz_id: Annotated[Whole, Field(gt=0)] | None = None
    targets: Annotated[list[Annotated[Literal["storage", "cmdb"], ANY_CASE]], LIST] | None = None
    dry_run: bool = False


class Storage(_Table):
    urls: Annotated[list[HttpUrl], Field(min_length=1), LIST]
    timeout: Annotated[Number, Field(gt=0, le=120)] = 5
    concurrency: Annotated[Whole, Field(ge=1, le=64)] = 8


class Cmdb(_Table):
    url: HttpUrl
    api: Annotated[Literal["pods"], ANY_CASE] = "pods"
    user: HeaderText = "admin"
    supplier_id: HeaderText = "0"
    timeout: Annotated[Number, Field(gt=0, le=120)] = 5
    concurrency: Annotated[Whole, Field(ge=1, le=64)] = 2
    topology_interval: Annotated[Number, Field(ge=1, le=86_400)] = 100


class Guard(_Table):
    """Inferred deletions are held when they exceed both limits."""

    max_count: Annotated[Whole, Field(ge=0)] = 10
    max_percent: Annotated[Number, Field(ge=0, le=100)] = 30


class Flower(_Table):
    _secret_keys = ("basic_auth",)

    listen: Listen = Address("127.0.0.1", 5555)
    basic_auth: Login | None = None


class Settings(_Table):
    _secret_keys = ("redis",)

    redis: RedisUrl | None = None
    reconcile_interval: Annotated[Number, Field(ge=1, le=604_800)] = 300
    shards: Annotated[Whole, Field(ge=1, le=256)] = 8
    timezone: TimeZone = "UTC"
    state_dir: Path = Field(default=Path(".bcs-sync"), validate_default=True)
    clusters: list[Cluster] = []
    storage: Storage | None = None
    cmdb: Cmdb | None = None
    guard: Guard = Guard()
    flower: Flower = Flower()

    # Reserved names: accepted, and reported by `status` as having no effect.
    dns: dict[str, Any] | None = Field(default=None, repr=False)
    autoscaler: dict[str, Any] | None = Field(default=None, repr=False)
    metrics: dict[str, Any] | None = Field(default=None, repr=False)

    @field_validator("state_dir")
    @classmethod
    def _beside_the_file(cls, path: Path, info: ValidationInfo) -> Path:
        return (_folder(info) / path.expanduser()).absolute()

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
                if target == "cmdb" and cluster.biz_id is None:
                    raise ValueError(f"{place}.targets: names cmdb, but the cluster has no biz_id")
        return self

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
            if (cluster.targets is None or name in cluster.targets) and (name != "cmdb" or cluster.biz_id is not None)
        ]

    def cluster(self, cluster_id: str) -> Cluster:
        for cluster in self.clusters:
            if cluster.id.lower() == cluster_id.strip().lower():
                return cluster
        known = [cluster.id for cluster in self.clusters]
        hint = _suggestion(cluster_id.upper(), known) if known else "the settings name none"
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
        hint = _suggestion(wanted, in_use) if in_use else "it syncs to none"
        raise SyncError(f"{cluster or 'this fleet'} has no target {target!r}; {hint}")
