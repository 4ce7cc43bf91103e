"""The folder, readable by its owner alone, where the fleet keeps its own files."""

import secrets
from pathlib import Path
from typing import Any

from bcs_sync import private_folder
from bcs_sync.errors import SyncError
from bcs_sync.settings.plugins import EMBEDDED_TARGET, TARGETS
from bcs_sync.settings.whole import Settings

STORE_URL = "store-url"
STORE_TOKEN = "store-token"
STORE_FILE = "store.sqlite"
FLOWER_LOGIN = "flower-login"


def read(settings: Settings, name: str) -> str | None:
    return _read(settings.state_dir / name)


def _read(path: Path) -> str | None:
    try:
        return path.read_text().strip()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SyncError(f"state_dir: cannot read {path}: {error.strerror}") from None


def write(settings: Settings, name: str, text: str) -> None:
    # Containers that share the folder may have the same pid.
    draft = private_folder.prepare(settings.state_dir) / f"{name}.{secrets.randbits(48)}"
    with private_folder.naming_errors(settings.state_dir):
        try:
            draft.touch(mode=0o600)
            draft.write_text(text + "\n")
            draft.replace(settings.state_dir / name)
        finally:
            draft.unlink(missing_ok=True)


def embedded_store(folder: Path) -> Any:
    """The target's table that leads to it."""
    if (url := _read(folder / STORE_URL)) and (token := _read(folder / STORE_TOKEN)):
        return TARGETS.load(EMBEDDED_TARGET).settings.model_validate({"urls": [url], "token": token})
    raise SyncError("there is no target: add [storage] or [cmdb], or run `bcs-sync up` for the embedded store")


def flower_login(settings: Settings) -> str:
    if settings.flower.basic_auth:
        return settings.flower.basic_auth.get_secret_value()
    if not (login := read(settings, FLOWER_LOGIN)):
        login = f"admin:{secrets.token_urlsafe(18)}"
        write(settings, FLOWER_LOGIN, login)
    return login
