"""The folder, readable by its owner alone, where `up` keeps its servers' data and addresses."""

import os
import secrets
from pathlib import Path

from bcs_sync.errors import SyncError
from bcs_sync.settings import Settings
from bcs_sync.systems.storage.settings import Storage

REDIS_URL = "redis-url"
STORE_URL = "store-url"
STORE_FILE = "store.sqlite"
FLOWER_LOGIN = "flower-login"
ROSTER = "roster.json"


def folder(settings: Settings) -> Path:
    path = settings.state_dir
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.stat().st_mode & 0o077:
            # Others may depend on a folder that is in use, such as "." or /tmp.
            if any(path.iterdir()):
                raise SyncError(
                    f"state_dir: others can read {path}; name a folder of its own, or run `chmod 700` on it"
                )
            path.chmod(0o700)
    except OSError as error:
        raise SyncError(f"state_dir: cannot use {path}: {error.strerror}") from None
    return path


def read(settings: Settings, name: str) -> str | None:
    path = settings.state_dir / name
    try:
        return path.read_text().strip()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SyncError(f"state_dir: cannot read {path}: {error.strerror}") from None


def write(settings: Settings, name: str, text: str) -> None:
    draft = folder(settings) / f"{name}.{os.getpid()}"
    draft.touch(mode=0o600)
    draft.write_text(text + "\n")
    draft.replace(settings.state_dir / name)


def redis_url(settings: Settings) -> str:
    url = settings.redis.get_secret_value() if settings.redis else read(settings, REDIS_URL)
    if url is None:
        raise SyncError("there is no Redis to use: set `redis`, or run `bcs-sync up` to start a private one")
    return url


def embedded_store(settings: Settings) -> Storage:
    if url := read(settings, STORE_URL):
        return Storage(urls=[url])
    raise SyncError("there is no target: add [storage] or [cmdb], or run `bcs-sync up` for the embedded store")


def flower_login(settings: Settings) -> str:
    if settings.flower.basic_auth:
        return settings.flower.basic_auth.get_secret_value()
    if not (login := read(settings, FLOWER_LOGIN)):
        login = f"admin:{secrets.token_urlsafe(18)}"
        write(settings, FLOWER_LOGIN, login)
    return login
