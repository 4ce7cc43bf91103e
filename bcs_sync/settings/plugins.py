"""The installed sources, targets and providers, built-in ones included, by the names of their entry points."""

from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from bcs_sync.api.specs import ProviderSpec, SourceSpec, TargetSpec
from bcs_sync.errors import SettingsError

# It can be chosen and paused like a target, but keeps no records.
AUTOSCALER = "autoscaler"

_Spec = TypeVar("_Spec")

_INSTALLED = entry_points()


class Plugins(Generic[_Spec]):
    """One is imported only when the settings name it, so a broken one harms nobody who does not use it."""

    def __init__(self, group: str, spec_type: type[_Spec]) -> None:
        self._spec_type = spec_type
        self._entries: list[EntryPoint] = list(_INSTALLED.select(group=group))
        self._loaded: dict[str, _Spec] = {}
        self.names = sorted({entry.name for entry in self._entries})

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
        if not isinstance(spec := resolve(entries[0].value), self._spec_type):
            raise SettingsError(
                f"the plugin {name} names {entries[0].value}, which is not a {self._spec_type.__name__}"
            )
        return spec


def resolve(named: Any) -> Any:
    """What "module:name" names. Anything else comes back as it is."""
    try:
        return resolve_name(named) if isinstance(named, str) else named
    except Exception as error:
        raise SettingsError(f"the plugin's {named} cannot be imported: {type(error).__name__}: {error}") from None


SOURCES = Plugins("bcs_sync.sources", SourceSpec)
TARGETS = Plugins("bcs_sync.targets", TargetSpec)
PROVIDERS = Plugins("bcs_sync.clusters", ProviderSpec)
