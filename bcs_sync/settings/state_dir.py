"""The folder, readable by its owner alone, where the fleet keeps its own files."""

import secrets
from pathlib import Path
from typing import Any

from bcs_sync import private_folder
from bcs_sync.errors import SyncError
from bcs_sync.settings.plugins import EMBEDDED_TARGET, TARGETS

STORE_URL = "store-url"
STORE_TOKEN = "store-token"
STORE_FILE = "store.sqlite"
FLOWER_LOGIN = "flower-login"


def read(folder: Path, name: str) -> str | None:
    try:
        return (folder / name).read_text().strip()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SyncError(f"state_dir: cannot read {folder / name}: {error.strerror}") from None


def write(folder: Path, name: str, text: str) -> None:
    # Containers that share the folder may have the same pid.
    draft = private_folder.prepare(folder) / f"{name}.{secrets.randbits(48)}"
    with private_folder.naming_errors(folder):
        try:
            draft.touch(mode=0o600)
            draft.write_text(text + "\n")
            draft.replace(folder / name)
        finally:
            draft.unlink(missing_ok=True)


def embedded_store(folder: Path) -> Any:
    """The target's table that leads to it."""
    if (url := read(folder, STORE_URL)) and (token := read(folder, STORE_TOKEN)):
        return TARGETS.load(EMBEDDED_TARGET).settings.model_validate({"urls": [url], "token": token})
    raise SyncError("there is no target: add [storage] or [cmdb], or run `bcs-sync up` for the embedded store")
