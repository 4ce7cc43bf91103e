"""The keys that a running role cannot take up. They keep the value that it started with."""

from typing import Any

from bcs_sync.api.table import Effect, Table, agreed_keys, declared_effects
from bcs_sync.settings.plugins import AUTOSCALER, TARGETS
from bcs_sync.settings.whole import Settings

# Each alone reads the table of its name.
_ROLES_WITH_A_TABLE = ("flower", "metrics")


def with_running_values(running: Settings, loaded: Settings) -> tuple[Settings, list[str]]:
    """`loaded` as far as it can be taken up, and the names of the keys that cannot."""
    taken: Settings = _keeping(running, loaded).model_copy(update=_targets_to_keep(running, loaded))
    return taken, _differences("", taken, loaded)


def concerns(name: str, role: str) -> bool:
    """Whether this role must restart for a key that `with_running_values` names."""
    table = name.partition(".")[0]
    return table not in _ROLES_WITH_A_TABLE or role in (table, "up")


def _restart_keys(target: str) -> set[str]:
    """Of a target's table. A key that declares no effect, and on which roles must agree, may say where records go."""
    spec = TARGETS.load(target)
    declared = declared_effects(spec.settings)
    undeclared = agreed_keys(spec.settings, spec.agreed_keys) - declared.keys() - {"max_writes_per_second"}
    return undeclared | {key for key, effect in declared.items() if effect is Effect.RESTART}


def _keeping(running: Table, loaded: Table) -> Any:
    """Only what differs is replaced, since a replaced key counts as one that the file gives."""
    declared, before, kept = declared_effects(type(loaded)), dict(running), {}
    for key, new in loaded:
        if (old := before.get(key)) == new:
            continue
        if declared.get(key) is Effect.RESTART:
            kept[key] = old
        elif key not in declared and isinstance(old, Table) and isinstance(new, Table):
            kept[key] = _keeping(old, new)
    return loaded.model_copy(update=kept)


def _targets_to_keep(running: Settings, loaded: Settings) -> dict[str, Any]:
    """A target is not moved under a running fleet, whose plans and writes would go to both places for a while.

    The rest of its table waits too, or the new server's token would be sent to the old one.
    """
    if running.uses_embedded_store != loaded.uses_embedded_store:
        return {name: running.table(name) for name in (*TARGETS.names, AUTOSCALER)}
    return {
        name: old
        for name in TARGETS.names
        if (old := running.table(name))
        and (new := loaded.table(name))
        and any(getattr(old, key) != getattr(new, key) for key in _restart_keys(name))
    }


def _differences(name: str, old: Any, new: Any) -> list[str]:
    if isinstance(old, Table) and isinstance(new, Table):
        after = dict(new)
        return [each for key, value in old for each in _differences(f"{name}.{key}".lstrip("."), value, after.get(key))]
    return [] if old == new else [name]
