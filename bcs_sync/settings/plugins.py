"""The installed plugins, built-in systems included, by the names of their entry points."""

from collections.abc import Callable, Collection
from dataclasses import replace
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from bcs_sync.api.answers import are_words
from bcs_sync.api.cluster import Cluster
from bcs_sync.api.rules import SettingsSpec
from bcs_sync.api.specs import ProviderSpec, SourceSpec, TargetSpec
from bcs_sync.api.table import Effect, Table, declared_effects
from bcs_sync.errors import SettingsError
from bcs_sync.logs import describe_fault

# It can be chosen and paused like a target, but keeps no records.
AUTOSCALER = "autoscaler"
# The target whose API the embedded store serves.
EMBEDDED_TARGET = "storage"

_Spec = TypeVar("_Spec")

_INSTALLED = entry_points()


class PluginFault(SettingsError):
    """One of a spec's functions raised, or gave nonsense. It may well work for another cluster."""


class Plugins(Generic[_Spec]):
    """One is imported only when the settings name it, so a broken one harms nobody who does not use it."""

    def __init__(self, group: str, spec_type: type[_Spec]) -> None:
        self._spec_type = spec_type
        self._entries: list[EntryPoint] = list(_INSTALLED.select(group=group))
        self._loaded: dict[str, _Spec] = {}
        self.names = sorted({entry.name for entry in self._entries})
        self.ignored: list[str] = []

    def reserve(self, names: Collection[str]) -> None:
        """A plugin with one of these names is ignored, since its table would be taken for something else."""
        self.ignored += [name for name in self.names if name in names]
        self.names = [name for name in self.names if name not in names]

    def load(self, name: str) -> _Spec:
        if name not in self._loaded:
            self._loaded[name] = self._load(name)
        return self._loaded[name]

    def _load(self, name: str) -> _Spec:
        entries = [entry for entry in self._entries if entry.name == name]
        if not entries:
            raise SettingsError(f"no plugin {name} is installed; install its package, or bcs-sync itself, again")
        if len(entries) > 1:
            raise SettingsError(
                f"the plugin {name} comes from both {entries[0].value} and {entries[1].value}; remove one"
            )
        if not isinstance(spec := import_named(entries[0].value), self._spec_type):
            raise SettingsError(
                f"the plugin {name} names {entries[0].value}, which is not a {self._spec_type.__name__}"
            )
        checked: _Spec = _checked(name, spec)
        return checked


def _checked(name: str, spec: Any) -> Any:
    """The same spec, whose functions raise only PluginFault."""
    field, base = ("cluster", Cluster) if isinstance(spec, SourceSpec | SettingsSpec) else ("settings", Table)
    if not (isinstance(model := getattr(spec, field), type) and issubclass(model, base)):
        raise SettingsError(f"the plugin {name} is broken: its `{field}` is not a subclass of {base.__name__}")
    if unknown := set(getattr(spec, "agreed_keys", None) or ()) - model.model_fields.keys():
        raise SettingsError(f"the plugin {name} is broken: its `agreed_keys` name the unknown key {min(unknown)!r}")
    if field == "cluster" and Effect.RESTART in declared_effects(model).values():
        raise SettingsError(f"the plugin {name} is broken: a key of a cluster cannot need a restart")
    changes: dict[str, Any] = {
        field: _checked_function(name, field, function)
        for field in ("accepts", "kinds", "takes_log", "context_interval")
        if (function := getattr(spec, field, None)) is not None
    }
    if variants := getattr(spec, "variants", None):
        changes["variants"] = {api: _checked(name, each) for api, each in variants.items()}
    return replace(spec, **changes)


def _checked_function(name: str, field: str, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def call(argument: Any) -> Any:
        try:
            result = function(argument)
        except Exception as error:
            raise PluginFault(f"the plugin {name} is broken: its `{field}` raised {describe_fault(error)}") from None
        if field == "kinds" and not are_words(result):
            raise PluginFault(f"the plugin {name} is broken: its `kinds` gave no collection of names")
        return result

    return call


def import_named(named: Any) -> Any:
    """What "module:name" names. Anything else comes back as it is."""
    try:
        return resolve_name(named) if isinstance(named, str) else named
    except (Exception, SystemExit) as error:
        raise SettingsError(f"the plugin's {named} cannot be imported: {type(error).__name__}: {error}") from None


SOURCES = Plugins("bcs_sync.sources", SourceSpec)
TARGETS = Plugins("bcs_sync.targets", TargetSpec)
PROVIDERS = Plugins("bcs_sync.clusters", ProviderSpec)


def _load_systems() -> tuple[dict[str, SettingsSpec], dict[str, str]]:
    """With why each broken one is left out. Its keys are then unknown."""
    plugins, specs, errors = Plugins("bcs_sync.settings", SettingsSpec), {}, {}
    for name in plugins.names:
        try:
            specs[name] = plugins.load(name)
        except SettingsError as error:
            errors[name] = str(error)
    return dict(sorted(specs.items(), key=lambda each: each[1].rank)), errors


SYSTEMS, BROKEN_SYSTEMS = _load_systems()
# The tables of no target or provider.
OTHER_TABLES = {
    name: model for spec in SYSTEMS.values() for name, model in {**spec.tables, **spec.optional_tables}.items()
}


def table_names() -> list[str]:
    """Of all that are not the fleet's own."""
    return [*TARGETS.names, *PROVIDERS.names, *OTHER_TABLES]


def target_spec(target: str, table: Table | None) -> TargetSpec:
    """That of the variant which its table chooses."""
    spec = TARGETS.load(target)
    return spec.variants.get(getattr(table, "api", ""), spec)


def spec_of_table(name: str) -> TargetSpec | ProviderSpec | None:
    if name in TARGETS.names:
        return TARGETS.load(name)
    return PROVIDERS.load(name) if name in PROVIDERS.names else None


def model_of_table(name: str) -> type[Table] | None:
    return spec.settings if (spec := spec_of_table(name)) else OTHER_TABLES.get(name)


TARGETS.names.sort(key=lambda name: SYSTEMS.get(name, SettingsSpec()).rank)
