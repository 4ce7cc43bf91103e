"""The keys that a running role cannot take up. They keep the value that it started with."""

from typing import Any

from bcs_sync.api.table import Table
from bcs_sync.settings.plugins import AUTOSCALER, TARGETS
from bcs_sync.settings.whole import Settings

# Celery's connections and queues, the process's own files and log, and what all records depend on.
_AT_THE_TOP = ("shards", "state_dir", "liveness_dir", "log_format", "timezone", "bcs_zookeeper")
_OF_REDIS = ("redis", "ledger", "former_ledger")  # also the tables whose names begin so


def with_running_values(running: Settings, loaded: Settings) -> tuple[Settings, list[str]]:
    """`loaded` as far as it can be taken up, and the names of the keys that cannot."""
    keys = [key for key in Settings.model_fields if key in _AT_THE_TOP or key.startswith(_OF_REDIS)]
    keys += ["metrics", *_tables_to_keep(running, loaded)]
    kept = {key: getattr(running, key, None) for key in keys}
    names = [name for key in keys for name in _differences(key, kept[key], getattr(loaded, key, None))]
    if running.flower.listen != loaded.flower.listen:
        kept["flower"] = loaded.flower.model_copy(update={"listen": running.flower.listen})
        names.append("flower.listen")
    return loaded.model_copy(update=kept), names


def concerns(name: str, role: str) -> bool:
    """Whether this role must restart for a key that `with_running_values` names."""
    table = name.partition(".")[0]
    return table not in ("flower", "metrics") or role in (table, "up")


def _tables_to_keep(running: Settings, loaded: Settings) -> list[str]:
    """A target is not moved under a running fleet, whose plans and writes would go to both places for a while.

    The rest of its table waits too, or the new server's token would be sent to the old one.
    """
    if running.uses_embedded_store != loaded.uses_embedded_store:
        return [*TARGETS.names, AUTOSCALER]
    return [
        name
        for name in TARGETS.names
        if (old := getattr(running, name, None))
        and (new := getattr(loaded, name, None))
        and _destination(name, old) != _destination(name, new)
    ]


def _destination(target: str, table: Table) -> dict[str, Any]:
    agreed = TARGETS.load(target).agreed_keys
    keys = type(table).model_fields.keys() - set(table.secret_keys) if agreed is None else set(agreed)
    return table.model_dump(include=keys - {"max_writes_per_second"})


def _differences(name: str, old: Any, new: Any) -> list[str]:
    if isinstance(old, Table) and isinstance(new, Table):
        return [each for key, value in old for each in _differences(f"{name}.{key}", value, getattr(new, key, None))]
    return [] if old == new else [name]
