"""A cluster's table, with the keys of every built-in system and of its own source."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import (
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from bcs_sync.api.table import Effect, MustAgree
from bcs_sync.api.values import ANY_CASE, LIST, one_of
from bcs_sync.logs import describe_fault
from bcs_sync.settings.plugins import AUTOSCALER, SOURCES, TARGETS
from bcs_sync.systems.cmdb.settings import CmdbCluster
from bcs_sync.systems.mesos.settings import MesosCluster
from bcs_sync.systems.storage.settings import StoredCluster

_Targets = Annotated[list[Annotated[str, ANY_CASE, one_of([*TARGETS.names, AUTOSCALER])]], LIST]


class Cluster(CmdbCluster, StoredCluster, MesosCluster):
    source: Annotated[str, ANY_CASE, one_of(SOURCES.names), Effect.RESNAPSHOT, MustAgree] = "zookeeper"
    targets: Annotated[_Targets | None, Effect.RESNAPSHOT, MustAgree] = None

    @model_validator(mode="before")
    @classmethod
    def _imply_source(cls, given: Any) -> Any:
        is_implied = isinstance(given, dict) and "source" not in given and source_of(given, {}) == "kubernetes"
        return given | {"source": "kubernetes"} if is_implied else given

    @model_validator(mode="after")
    def _check_targets(self) -> Self:
        if self.source != "zookeeper" and (needy := {"dns", AUTOSCALER}.intersection(self.targets or ())):
            raise ValueError(f'targets: {min(needy)} needs source = "zookeeper"')
        return self


def source_of(own: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """The one that is given, or else the one that the keys lead to.

    A key such as `namespaces` is not enough: a table that forgot its kubeconfig would get the pod's own cluster.
    """
    keys = {**defaults, **own}
    if "source" in keys:
        return str(keys["source"]).strip().lower()
    if own.get("kubeconfig") or own.get("context"):
        return "kubernetes"
    is_mesos = keys.get("zookeeper") or "mesos" in str(keys.get("type") or keys.get("id")).lower()
    is_kubernetes = any(map(keys.get, ("kubeconfig", "context", "cluster_uid")))
    return "kubernetes" if is_kubernetes and not is_mesos else "zookeeper"


@cache
def cluster_type(source: str) -> type[Cluster]:
    if source not in SOURCES.names or issubclass(Cluster, own := SOURCES.load(source).cluster):
        return Cluster
    return type(own.__name__, (own, Cluster), {"secret_keys": (*own.secret_keys, *Cluster.secret_keys)})


class ClusterTable(NamedTuple):
    """A [[clusters]] table that is yet to be validated."""

    keys: Any
    file: Path | None = None  # if it is an included one
    number: int = 0  # within its file
    inherited: Mapping[str, Any] = {}

    @property
    def place(self) -> str:
        return f"{self.file}: clusters[{self.number}]" if self.file else f"clusters[{self.number}]"


def _with_its_sources_keys(given: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    table = given if isinstance(given, ClusterTable) else ClusterTable(given)
    if not isinstance(table.keys, dict):
        return validate(table.keys)
    keys = {**table.inherited, **table.keys}
    model = cluster_type(str(keys.get("source")).strip().lower())
    context = {**(info.context or {}), "folder": table.file.parent} if table.file else info.context
    try:
        cluster = model.model_validate(keys, context=context)
        cluster.model_fields_set.difference_update(table.inherited)  # it tells a cluster's own keys from the defaults
        return cluster
    except ValidationError:
        raise
    except Exception as error:
        raise ValueError(f"its source's validator raised {describe_fault(error)}") from None


AnyCluster = Annotated[SerializeAsAny[Cluster], WrapValidator(_with_its_sources_keys)]
