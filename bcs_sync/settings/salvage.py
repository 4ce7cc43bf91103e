"""What can still be read of broken settings, for the commands that look at a fleet which runs on the last good ones."""

import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from glob import escape
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from bcs_sync.errors import SettingsError
from bcs_sync.settings.loading import included_files, parse_toml, read_file, settings_file, validate
from bcs_sync.settings.whole import Patterns, Settings

_LINES_LEFT_OUT = 20
_OF_CLUSTERS = ("BCS_SYNC_CLUSTERS", "BCS_SYNC_INCLUDE")
_TO_FIND_THE_FLEET = ("BCS_SYNC_REDIS", "BCS_SYNC_LEDGER", "BCS_SYNC_STATE_DIR", "BCS_SYNC_LIVENESS_DIR")


def salvaged_settings(environ: Mapping[str, str] = os.environ) -> Settings:
    """With each table and cluster that is valid by itself. Never use them to write."""
    file, _ = settings_file(None, environ)
    tables: dict[str, Any] = {}
    with suppress(SettingsError):
        tables = read_file(file, _parse_around_errors)
    if whole := _tried(tables, file, environ):
        return whole
    # A cluster's variables are for its place in the list, which it is about to leave.
    environ = {name: value for name, value in environ.items() if not name.upper().startswith(_OF_CLUSTERS)}
    own, patterns = tables.pop("clusters", []), tables.pop("include", [])
    top: dict[str, Any] = {}
    if not _tried(top, file, environ):
        environ = _to_find_the_fleet(environ)
    for key in [*tables, *tables]:  # twice, since a table may need a later one
        if key not in top and _tried(top | {key: tables[key]}, file, environ):
            top[key] = tables[key]
    parts = [{"clusters": [each]} for each in own] if isinstance(own, list) else []
    with suppress(SettingsError, ValidationError):
        files = included_files(file, TypeAdapter(Patterns).validate_python(patterns))
        parts += [{"include": [escape(str(each.absolute()))]} for each in files]
    found = (_tried(top | part, file, environ) for part in parts)
    clusters = {cluster.id.lower(): cluster for each in found if each for cluster in each.clusters}
    rest = _tried(top, file, environ) or Settings()
    return rest.model_copy(update={"clusters": list(clusters.values())})


def _tried(tables: dict[str, Any], file: Path, environ: Mapping[str, str]) -> Settings | None:
    with suppress(SettingsError):
        return validate(deepcopy(tables), file, environ, origin=str(file))
    return None


def _to_find_the_fleet(environ: Mapping[str, str]) -> dict[str, str]:
    """Another variable may need a table that is lost, as BCS_SYNC_CMDB__USER does."""
    return {name: value for name, value in environ.items() if name.upper().startswith(_TO_FIND_THE_FLEET)}


def _parse_around_errors(text: str) -> Any:
    lines = text.split("\n")
    for _ in range(_LINES_LEFT_OUT):
        try:
            return parse_toml("\n".join(lines))
        except tomllib.TOMLDecodeError as error:
            found = re.search(r"at line (\d+)", str(error))
            del lines[min(int(found[1]), len(lines)) - 1 if found else -1]
    return {}
