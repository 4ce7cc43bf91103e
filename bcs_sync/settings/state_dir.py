"""The folder, readable by its owner alone, where `up` keeps its servers' data and addresses."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import SecretStr

from bcs_sync.errors import SyncError
from bcs_sync.settings import Settings
from bcs_sync.systems.storage.settings import Storage

STORE_URL = "store-url"
STORE_TOKEN = "store-token"
STORE_FILE = "store.sqlite"
FLOWER_LOGIN = "flower-login"
ROSTER = "roster.json"

_DEFAULT_NAME = ".bcs-sync"
# With SQLite's journals, the drafts of `write`, and what a volume comes with.
_OWN_FILES = re.compile(
    r"(redis-url|redis\.conf|store-url|store-token|store\.sqlite|flower-login|history\.db|lock|lost\+found"
    r"|(roster|audit)[\w-]*\.json)(-wal|-shm|\.\d+)?"
)


def folder(settings: Settings) -> Path:
    """Makes it, or closes it to others."""
    require_own(settings)
    with _naming_errors(path := settings.state_dir):
        make_private(path)
        if path.stat().st_mode & 0o077:
            path.chmod(0o700)
    return path


def require_own(settings: Settings) -> None:
    """Others may depend on an open folder that has other uses, such as "." or /tmp. So we do not close that."""
    with _naming_errors(path := settings.state_dir):
        if path.name == _DEFAULT_NAME or not path.exists() or not path.stat().st_mode & 0o077:
            return
        if not all(_OWN_FILES.fullmatch(each.name) for each in path.iterdir()):
            raise SyncError(f"state_dir: others can read {path}; name a folder of its own, or run `chmod 700` on it")


def make_private(path: Path) -> None:
    """Makes a folder and those above it that are missing. `mkdir` would give only the last one the mode."""
    if not path.parent.exists():
        make_private(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)


@contextmanager
def _naming_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SyncError(f"state_dir: cannot use {path}: {error.strerror}") from None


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
    with _naming_errors(settings.state_dir):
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
