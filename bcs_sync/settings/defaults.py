"""The [defaults] table: keys for every cluster whose source has them, and that does not give its own."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import BaseModel, create_model

from bcs_sync.api.cluster import Cluster
from bcs_sync.api.table import Table
from bcs_sync.errors import SettingsError
from bcs_sync.settings.clusters import ClusterTable, ConfiguredCluster, cluster_type, source_of
from bcs_sync.settings.plugins import PROVIDERS, SOURCES, SYSTEMS

# Any cluster may have these, but they belong to one source or another.
_OF_SOME_SOURCES = {
    key for name, spec in SYSTEMS.items() if name in SOURCES.names for key in spec.cluster.model_fields
} - Cluster.model_fields.keys()
_UNIQUE = {"id": "each cluster needs an id of its own"} | {
    key: why for spec in SYSTEMS.values() for key, why in spec.unique_keys.items()
}


def validated(given: Any, context: Any) -> dict[str, Any]:
    """Each value by itself. So its paths start at the main file, and its secrets are read once for all clusters."""
    keys = list(given) if isinstance(given, dict) else []
    models = [ConfiguredCluster]
    if not set(keys).issubset(ConfiguredCluster.known_keys()):
        for source in SOURCES.names:
            with suppress(SettingsError):  # a broken plugin harms only those who use it
                models.append(cluster_type(source))
    holder = _holder(*models).model_validate({"defaults": given}, context=context)
    values = dict(holder)["defaults"]
    for key, why in _UNIQUE.items():
        if key in keys:
            raise ValueError(f"defaults.{key}: {why}")
    return {key: value for key, value in values if key in values.model_fields_set}


@cache
def _holder(*models: type[Cluster]) -> type[BaseModel]:
    """A model around the table, so that an error names the table."""
    fields: dict[str, Any] = {
        key: (field.rebuild_annotation(), None)
        for model in reversed(models)
        for key, field in model.model_fields.items()
    }
    secret_keys = tuple({key: None for model in models for key in model.secret_keys})
    table: Any = create_model("Defaults", __base__=type("Keys", (Table,), {"secret_keys": secret_keys}), **fields)
    return create_model("Tables", defaults=(table, ...))


def completed_table(table: ClusterTable, defaults: Mapping[str, Any], providers: Mapping[str, Any]) -> ClusterTable:
    """With what it takes from the providers' tables, and then from the defaults."""
    if not isinstance(keys := table.keys, dict):
        return table
    source = {"source": defaults["source"]} if "source" in defaults else {}
    for name, settings in providers.items():
        keys = keys | dict(PROVIDERS.load(name).table_keys(settings, source | keys))
    # A provider knows these better, so `providers.completed` asks it first.
    later = [key for name in providers for key in PROVIDERS.load(name).completes]
    return table._replace(keys=keys, inherited=inherited(defaults, keys, but=later))


def inherited(defaults: Mapping[str, Any], own: Mapping[str, Any], *, but: Collection[str] = ()) -> dict[str, Any]:
    """What a cluster with the keys `own` takes."""
    source = source_of(own, defaults)
    if not defaults or source not in SOURCES.names:
        return {}
    return {
        key: value
        for key, value in defaults.items()
        if key in keys_of(source) and key not in but and key not in own and f"{key}_file" not in own
    }


@cache
def keys_of(source: str) -> frozenset[str]:
    own = SOURCES.load(source).cluster
    lacking = _OF_SOME_SOURCES.difference(own.model_fields).union(getattr(own, "unused_keys", ()))
    return frozenset(cluster_type(source).model_fields.keys() - lacking)
