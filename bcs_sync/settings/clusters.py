"""A cluster's table, with the keys of every system and of its own source."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import (
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from bcs_sync.api.cluster import Cluster
from bcs_sync.api.table import Effect, MustAgree
from bcs_sync.api.values import ANY_CASE, LIST, one_of
from bcs_sync.logs import describe_fault
from bcs_sync.settings.plugins import AUTOSCALER, SOURCES, SYSTEMS, TARGETS

_Targets = Annotated[list[Annotated[str, ANY_CASE, one_of([*TARGETS.names, AUTOSCALER])]], LIST]


_USUAL_SOURCE: str = Cluster.model_fields["source"].default


def _joined(name: str, *models: type[Cluster]) -> type[Cluster]:
    """The validators of the last run first. A model that is used only here has `defer_build`, for a faster start."""
    bases = [each for each in dict.fromkeys(models) if not any(each in other.__mro__[1:] for other in models)]
    secret_keys = tuple(dict.fromkeys(key for each in bases for key in each.secret_keys))
    return type(name, tuple(bases), {"secret_keys": secret_keys, "__module__": __name__}, defer_build=False)


class _OfInstalledPlugins(Cluster, defer_build=True):
    """Its source and its targets are installed ones."""

    source: Annotated[str, ANY_CASE, one_of(SOURCES.names), Effect.RESNAPSHOT, MustAgree] = _USUAL_SOURCE
    targets: Annotated[_Targets | None, Effect.RESNAPSHOT, MustAgree] = None

    @model_validator(mode="before")
    @classmethod
    def _imply_source(cls, given: Any) -> Any:
        if isinstance(given, dict) and "source" not in given and (source := source_of(given, {})) != _USUAL_SOURCE:
            return given | {"source": source}
        return given


ConfiguredCluster = _joined(
    "ConfiguredCluster", _OfInstalledPlugins, *(spec.cluster for spec in reversed(SYSTEMS.values()))
)


def source_of(own: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """The one that is given, or else the one that the keys lead to."""
    keys = {**defaults, **own}
    if "source" in keys:
        return str(keys["source"]).strip().lower()
    return next((name for name, spec in SYSTEMS.items() if spec.implies_source(own, keys)), _USUAL_SOURCE)


@cache
def cluster_type(source: str) -> type[Cluster]:
    if source not in SOURCES.names or issubclass(ConfiguredCluster, own := SOURCES.load(source).cluster):
        return ConfiguredCluster
    return _joined(own.__name__, own, ConfiguredCluster)


class ClusterTable(NamedTuple):
    """A [[clusters]] table that is yet to be validated."""

    keys: Any
    file: Path | None = None  # if it is an included one
    number: int = 0  # within its file
    inherited: Mapping[str, Any] = {}

    @property
    def place(self) -> str:
        return f"{self.file}: clusters[{self.number}]" if self.file else f"clusters[{self.number}]"


class Unvalidated(Cluster):
    """Stands for a table on which its source's validator raised."""

    fault: str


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
        fault = f"its source's validator raised {describe_fault(error)}"
    return Unvalidated.model_validate({"id": keys.get("id"), "fault": fault})


AnyCluster = Annotated[SerializeAsAny[Cluster], WrapValidator(_with_its_sources_keys)]
