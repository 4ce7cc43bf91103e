"""Makes `state_dir`, and keeps it readable by its owner alone."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bcs_sync.errors import SyncError

_DEFAULT_NAME = ".bcs-sync"
# With SQLite's journals, the drafts of `write`, and what a volume comes with.
_OWN_FILES = re.compile(
    r"(redis-url|redis\.conf|store-url|store-token|store\.sqlite|flower-login|history\.db|lock|lost\+found"
    r"|(roster|audit|settings)[\w-]*\.json)(-wal|-shm|\.\d+)?"
)


def prepare(path: Path) -> Path:
    """Makes it, or closes it to others."""
    require_own(path)
    with naming_errors(path):
        make_private(path)
        if path.stat().st_mode & 0o077:
            path.chmod(0o700)
    return path


def require_own(path: Path) -> None:
    """Others may depend on an open folder that has other uses, such as "." or /tmp. So we do not close that."""
    with naming_errors(path):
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
def naming_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SyncError(f"state_dir: cannot use {path}: {error.strerror}") from None
