"""The folder, readable by its owner alone, where `up` keeps its servers' data and addresses."""

import os
import secrets

from pydantic import SecretStr

from bcs_sync import private_folder
from bcs_sync.errors import SyncError
from bcs_sync.settings import Settings
from bcs_sync.systems.storage.settings import Storage

STORE_URL = "store-url"
STORE_TOKEN = "store-token"
STORE_FILE = "store.sqlite"
FLOWER_LOGIN = "flower-login"
ROSTER = "roster.json"


def read(settings: Settings, name: str) -> str | None:
    path = settings.state_dir / name
    try:
        return path.read_text().strip()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SyncError(f"state_dir: cannot read {path}: {error.strerror}") from None


def write(settings: Settings, name: str, text: str) -> None:
    draft = private_folder.prepare(settings.state_dir) / f"{name}.{os.getpid()}"
    with private_folder.naming_errors(settings.state_dir):
        try:
            draft.touch(mode=0o600)
            draft.write_text(text + "\n")
            draft.replace(settings.state_dir / name)
        finally:
            draft.unlink(missing_ok=True)


def embedded_store(settings: Settings) -> Storage:
    if (url := read(settings, STORE_URL)) and (token := read(settings, STORE_TOKEN)):
        return Storage(urls=[url], token=SecretStr(token))
    raise SyncError("there is no target: add [storage] or [cmdb], or run `bcs-sync up` for the embedded store")


def flower_login(settings: Settings) -> str:
    if settings.flower.basic_auth:
        return settings.flower.basic_auth.get_secret_value()
    if not (login := read(settings, FLOWER_LOGIN)):
        login = f"admin:{secrets.token_urlsafe(18)}"
        write(settings, FLOWER_LOGIN, login)
    return login
