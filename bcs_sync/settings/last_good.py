"""The last good settings, which roles leave in state_dir for commands that look at a fleet whose file is broken.

They are kept as the files had them. So neither a variable nor a secret's own file is copied.
"""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

from bcs_sync.api.table import Effect, declared_effects
from bcs_sync.errors import SettingsError, SyncError
from bcs_sync.model.words import plain_key
from bcs_sync.settings import state_dir
from bcs_sync.settings.inputs import Inputs
from bcs_sync.settings.loading import read_file, settings_file, validate
from bcs_sync.settings.whole import Settings

# Among them are all that say where a fleet is.
_FIXED_KEYS = tuple(key for key, effect in declared_effects(Settings).items() if effect is Effect.RESTART)


def leave_last_good(settings: Settings, inputs: Inputs, environ: Mapping[str, str] = os.environ) -> None:
    """`settings` are those that the role runs with, and `inputs` the files that it last took up."""
    name = _name_for(settings_file(None, environ)[0])
    text = json.dumps({"main": inputs.main, "included": inputs.included}, default=str)
    if inputs.main and state_dir.read(settings.state_dir, name) != text:
        state_dir.write(settings.state_dir, name, text)


def last_good_settings(environ: Mapping[str, str] = os.environ) -> Settings:
    """Never use them to write. Where no role has left any, they have only what the environment says of the fleet."""
    file, _ = settings_file(None, environ)
    fixed = {name: value for name, value in environ.items() if _is_fixed(name.upper().removeprefix("BCS_SYNC_"))}
    settings = validate(_state_dir_in(file), file, fixed, origin=str(file))
    with suppress(SyncError, ValueError):
        kept = json.loads(state_dir.read(settings.state_dir, _name_for(file)) or "")
        to_find_the_fleet = {key: value for key, value in kept["main"].items() if _is_fixed(key)}
        with suppress(SettingsError):  # a secret's file or a certificate may be what is broken
            return validate(kept["main"], file, environ, origin=str(file), included=kept["included"])
        return validate(to_find_the_fleet, file, fixed, origin=str(file))
    return settings


def _is_fixed(key: str) -> bool:
    return plain_key(key).startswith(_FIXED_KEYS)


def _name_for(file: Path) -> str:
    """Several settings files may share one state_dir."""
    path = file.parent.resolve() / file.name  # the file itself may be a link that is swapped
    return f"settings-{blake2b(bytes(path), digest_size=4).hexdigest()}.json"


def _state_dir_in(file: Path) -> dict[str, Any]:
    """That one line of a file which may not parse as a whole."""
    with suppress(SettingsError, tomllib.TOMLDecodeError):
        if line := re.search(r"""(?im)^[ \t]*["']?state[_-]dir["']?[ \t]*=[^\r\n]*""", read_file(file, str)):
            return tomllib.loads(line[0])
    return {}
