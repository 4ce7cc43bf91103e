"""The variables from which upstream's start script renders bcs-k8s-watch's file."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from bcs_sync.cli.upstream.k8s_watch import VARIABLES
from bcs_sync.cli.upstream.reading import parse_json, read_object
from bcs_sync.cli.upstream.sections import is_blank, plain
from bcs_sync.errors import SettingsError

_TEMPLATE = ".template"
_VARIABLE = r"\$(?:\{(\w+)\}|([A-Za-z_]\w*))"
_STRING_OR_VARIABLE = re.compile(rf'"(?:[^"\\\n]|\\.)*+"?|{_VARIABLE}')


def read_rendered(file: Path | None, environ: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
    """The keys that upstream would start with; and which variable gave a key, by its place."""
    renders = environ.get("BCS_CONFIG_TYPE", "").strip().lower() == "render"
    if file and renders and os.path.exists(template := f"{file}{_TEMPLATE}"):  # noqa: PTH110
        file = Path(template)
    if file and file.suffix == _TEMPLATE:
        return read_object(file, partial(_parse_template, environ)), {}
    if file and not renders:
        return read_object(file, parse_json), {}
    exists = file and os.path.exists(file)  # noqa: PTH110
    values = read_object(file, partial(_parse_either, environ)) if file and exists else {}
    origins = {}
    for variable, place in VARIABLES.items():
        if not is_blank(text := environ.get(variable, "")):
            assign(values, place, _value_of(variable, text) if place.endswith("label_selectors") else text)
        if not (is_blank(text) and exists):
            origins[plain(place)] = variable
    return values, origins


def assign(values: dict[str, Any], place: str, value: Any) -> None:
    key, _, rest = place.partition(".")
    earlier = [values.pop(each) for each in list(values) if plain(each) == plain(key)]
    if not rest:
        values[key] = value
    else:
        values[key] = earlier[0] if earlier and isinstance(earlier[0], dict) else {}
        assign(values[key], rest, value)


def _value_of(variable: str, text: str) -> Any:
    """One that stands in the template without quotes."""
    if is_blank(text):
        return None
    with suppress(ValueError, RecursionError):
        return parse_json(text)
    if text.lstrip().startswith(("{", "[")):
        raise SettingsError(f"{variable}: this is not valid JSON")
    return text


def _parse_either(environ: Mapping[str, str], text: str) -> Any:
    """A template, or a file that is rendered already, whose password may hold a "$"."""
    return _parse_template(environ, text) if re.search(r"\$\{\w+\}", text) else parse_json(text)


def _parse_template(environ: Mapping[str, str], text: str) -> Any:
    """Unlike envsubst, this keeps a value with a quote or a backslash whole, and takes an unset one as not given."""

    def within_string(found: re.Match[str]) -> str:
        return json.dumps(environ.get(found[1] or found[2], ""))[1:-1]

    def rendered(found: re.Match[str]) -> str:
        if variable := found[1] or found[2]:
            return json.dumps(_value_of(variable, environ.get(variable, "")))
        return re.sub(_VARIABLE, within_string, found[0])

    return parse_json(_STRING_OR_VARIABLE.sub(rendered, text))
