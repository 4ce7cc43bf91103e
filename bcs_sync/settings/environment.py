"""Lays the BCS_SYNC_ variables over the tables of the settings file."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import orjson

from bcs_sync.errors import SettingsError
from bcs_sync.settings.spelling import with_plain_keys
from bcs_sync.settings.whole import Settings

Place = tuple[str | int, ...]

_PREFIX = "BCS_SYNC_"
# The endings of keys that hold a secret or an IPv6 address, either of which may start with a bracket.
_NEVER_JSON = ("auth", "listen", "password", "secret", "token", "zookeeper")


def overlay(tables: dict[str, Any], environ: Mapping[str, str]) -> dict[Place, str]:
    """Put each BCS_SYNC_A__B into tables["a"]["b"], and return which variable set which place.

    pydantic-settings cannot reach into a list, which a cluster's password needs.
    """
    places: dict[Place, str] = {}
    for variable, value in environ.items():
        if not variable.upper().startswith(_PREFIX) or not value.strip():
            continue
        first, *rest = variable[len(_PREFIX) :].lower().split("__")
        if first in Settings.known_keys():
            places[(first, *(int(step) if step.isdecimal() else step for step in rest))] = variable
        # Other names are no error: Kubernetes sets BCS_SYNC_PORT and more for a service named bcs-sync.
        elif meant := get_close_matches(first, Settings.known_keys(), n=1, cutoff=0.85):
            raise SettingsError(f"{variable}: unknown key {first!r}; did you mean {meant[0]}?")
    for place in sorted(places, key=lambda place: [str(step).zfill(9) for step in place]):
        try:
            _assign(tables, place, _parse(place, environ[places[place]].strip()))
        except orjson.JSONDecodeError as error:
            raise SettingsError(f"{places[place]}: not valid JSON at character {error.pos}") from None
        except (AttributeError, IndexError, TypeError):
            raise SettingsError(f"{places[place]}: the settings have no place for this value") from None
    return places


def _parse(place: Place, text: str) -> Any:
    """A list or a table is given as JSON."""
    is_json = text.startswith(("[", "{")) and not str(place[-1]).endswith(_NEVER_JSON)
    return with_plain_keys(orjson.loads(text)) if is_json else text


def _assign(container: Any, place: Place, value: Any) -> None:
    step, *rest = place
    empty: Any = [] if rest and isinstance(rest[0], int) else {}
    if isinstance(step, int):
        if step == len(container):
            container.append(empty)
    elif rest:
        container.setdefault(step, empty)
    else:
        # The variable also beats the file's other way of giving the same secret.
        container.pop(step.removesuffix("_file") if step.endswith("_file") else f"{step}_file", None)
    if rest:
        _assign(container[step], tuple(rest), value)
    else:
        container[step] = value
