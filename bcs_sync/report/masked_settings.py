"""The settings that were given, as JSON without secrets."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, SecretBytes, SecretStr

from bcs_sync.api import Cluster
from bcs_sync.api.values import Address
from bcs_sync.model.words import HIDDEN
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.kubernetes.settings import Gateway


class MaskedSettings:
    """Which keys of a plugin are secret cannot be known for sure, so only their numbers and switches are shown."""

    def __init__(self, settings: Settings) -> None:
        self.hidden: set[str] = set()  # the texts that `json` leaves out
        self.json: dict[str, Any] = self._table(settings)

    def _table(self, table: BaseModel) -> dict[str, Any]:
        secret_keys = getattr(table, "secret_keys", ())
        given = {key: value for key, value in table if key in table.model_fields_set and value is not None}
        return {key: self._entry(type(table), key, value, is_secret=key in secret_keys) for key, value in given.items()}

    def _entry(self, model: type[BaseModel], key: str, value: Any, *, is_secret: bool) -> Any:
        if is_secret:
            return self._hide(value)
        if model is Settings and key == "defaults":
            return {name: self._entry(Cluster, name, each, is_secret=False) for name, each in value.items()}
        return self._value(value, is_ours=_is_ours(model, key))

    def _value(self, value: Any, *, is_ours: bool) -> Any:
        match value:
            case BaseModel():
                return self._table(value)
            case None | bool() | int() | float():
                return value
            case Gateway():
                self._hide(value.token)
                return value.url
            case str() | Path() | Address() if is_ours:
                return str(value)
            case list() | tuple() | set():
                return [self._value(each, is_ours=is_ours) for each in value]
            case Mapping() if is_ours:
                return {str(name): self._value(each, is_ours=is_ours) for name, each in value.items()}
        return self._hide(value) if isinstance(value, SecretStr | SecretBytes) else HIDDEN

    def _hide(self, value: Any) -> str:
        if isinstance(value, SecretStr | str):
            self.hidden.add(value if isinstance(value, str) else value.get_secret_value())
        return HIDDEN


def _is_ours(model: type[BaseModel], key: str) -> bool:
    """Whether bcs-sync itself declares the key, and no plugin's subclass does."""
    declaring = next((each for each in model.__mro__ if key in inspect.get_annotations(each)), None)
    return declaring is not None and declaring.__module__.startswith("bcs_sync.")
